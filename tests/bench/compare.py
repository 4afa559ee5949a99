"""Measures Weir beside Redis 8.8 and Valkey 9.1, and prints a table. Exits with 1 at a miss."""

import argparse
import os
import resource
import sys
import tempfile
from pathlib import Path
from statistics import median

import chart
from harness import REDIS_88, VALKEY_91, WEIR, Argument, Kind, Node, Servers
from measuring import Figures, more_is_better
from scenarios import SCENARIOS, SPEED, Scenario

LEAST_ROUNDS = 5
# Whole batches of any workload.
ENTRIES_UNIT = 100_000

Tuning = tuple[str, ...]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument(
        "scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; default: up to {[*SPEED][-1]}"
    )
    parser.add_argument("--rounds", type=int, default=LEAST_ROUNDS, help="default: %(default)s")
    parser.add_argument("--entries", type=int, help="default: each scenario's own")
    parser.add_argument("--seconds", type=int, help="of steady and soak; default: their own")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the targets' rows in")
    arguments = parser.parse_args()
    arguments.scenarios = arguments.scenarios or [*SPEED]
    if arguments.seconds is not None and arguments.seconds < 30:
        parser.error("--seconds must be at least 30")
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    compares = any(SCENARIOS[name].peers for name in arguments.scenarios)
    if arguments.rounds < (least := LEAST_ROUNDS if compares else 1):
        parser.error(f"--rounds must be at least {least}")
    if arguments.entries is not None and (
        arguments.entries <= 0 or arguments.entries % ENTRIES_UNIT
    ):
        parser.error(f"--entries must be a positive multiple of {ENTRIES_UNIT}")
    return arguments


class TunedServers(Servers):
    tuning: Tuning = ()

    def create(self, *flags: Argument, kind: Kind = WEIR) -> Node:
        return super().create(*self.tuning, *flags, kind=kind)


def run_once(scenario: Scenario, kind: Kind, tuning: Tuning, size: int) -> Figures:
    # What the last run left unwritten would be synced at this one's expense.
    os.sync()
    with tempfile.TemporaryDirectory() as directory, TunedServers(Path(directory)) as servers:
        servers.tuning = tuning
        figures = scenario.measure(servers, kind, size)
        for node in reversed(servers.nodes):
            if node.is_running():
                node.kill()
        return figures


def best_tuning(scenario: Scenario, kind: Kind, size: int) -> Tuning:
    """A trial with and without I/O threads, judged by the first figure that has a target."""
    if kind == WEIR or not scenario.tries_threads:
        return ()
    figure = next(iter(scenario.targets))
    choices = [(), ("--io-threads", str(min(max(os.cpu_count() or 2, 2), 8)))]
    best = max if more_is_better(figure) else min
    return best(choices, key=lambda tuning: run_once(scenario, kind, tuning, size)[figure])


def with_spread(values: list[float]) -> str:
    digits = 2 if median(values) < 10 else 1 if median(values) < 100 else 0
    middle, least, most = (f"{pick(values):.{digits}f}" for pick in (median, min, max))
    return middle if least == most else f"{middle} ({least} to {most})"


def report(name: str, rounds: int, size: int, bars: list[chart.Bar]) -> bool:
    """Measures the scenario and prints its rows. False if it missed a target."""
    scenario = SCENARIOS[name]
    kinds = (WEIR, *scenario.peers)
    tunings = {kind: best_tuning(scenario, kind, size) for kind in kinds}
    results: dict[Kind, list[Figures]] = {kind: [] for kind in kinds}
    # They take turns, and turns at going first, so that drift weighs on all alike.
    for number in range(1 if scenario.is_run_once else rounds):
        for kind in kinds[number % len(kinds) :] + kinds[: number % len(kinds)]:
            results[kind].append(run_once(scenario, kind, tunings[kind], size))

    threaded = "".join(f"; {kind} with I/O threads" for kind in kinds if tunings[kind])
    summary = f"`{name}`: {scenario.summary}; {size:,} {scenario.unit}{threaded}"
    all_met = True
    for figure in results[WEIR][0]:
        values = {kind: [one[figure] for one in runs] for kind, runs in results.items()}
        own = median(values[WEIR])
        advantage, target, is_met = "", "", True
        if peers := [median(values[kind]) for kind in scenario.peers]:
            times = own / max(peers) if more_is_better(figure) else min(peers) / own
            advantage = f"{times:.2f}"
            if least := scenario.targets.get(figure):
                target, is_met = f"{least:.3g}x", times >= least
                bars.append(chart.Bar(f"{name}: {figure}", times, least))
        if (limit := scenario.limits(size).get(figure)) is not None:
            target, is_met = f"at most {limit}", own <= limit
        all_met &= is_met
        shown = [
            with_spread(values[kind]) if kind in values else ""
            for kind in (WEIR, REDIS_88, VALKEY_91)
        ]
        verdict = target and f"{target}: {'met' if is_met else '**missed**'}"
        print(f"| {' | '.join((summary, figure, *shown, advantage, verdict))} |", flush=True)
        summary = ""
    return all_met


def main() -> int:
    arguments = parse_arguments()
    most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    print(
        f"Medians (least to most) of {arguments.rounds} rounds; "
        f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} at the start.\n\n"
        "| Scenario | Figure | Weir | Redis 8.8 | Valkey 9.1 | Times better | Target |\n"
        "|---|---|---|---|---|---|---|",
        flush=True,
    )
    sizes = {"entries": arguments.entries, "seconds": arguments.seconds}
    bars: list[chart.Bar] = []
    met = [
        report(
            name, arguments.rounds, sizes.get(SCENARIOS[name].unit) or SCENARIOS[name].size, bars
        )
        for name in arguments.scenarios
    ]
    if arguments.chart:
        arguments.chart.write_text(chart.draw(bars))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
