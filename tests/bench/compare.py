"""Measures Weir beside Redis 8.8, and prints a table. Exits with 1 if Weir misses a target."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import REDIS_88, WEIR, Kind, Servers
from measuring import Figures
from scenarios import SCENARIOS, Scenario

LEAST_ROUNDS = 5
# Enough for the kernel's 10 ms of CPU accounting to measure, and whole requests of any workload.
ENTRIES_UNIT = 100_000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; default: all")
    parser.add_argument("--rounds", type=int, default=LEAST_ROUNDS, help="default: %(default)s")
    parser.add_argument("--entries", type=int, help="default: each scenario's own")
    parser.add_argument("--seconds", type=int, help="of the steady scenario; default: 600")
    arguments = parser.parse_args()
    if arguments.seconds is not None and arguments.seconds <= 0:
        parser.error("--seconds must be positive")
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    compares = any(len(SCENARIOS[name].kinds) > 1 for name in arguments.scenarios or SCENARIOS)
    if arguments.rounds < (least := LEAST_ROUNDS if compares else 1):
        parser.error(f"--rounds must be at least {least}")
    if arguments.entries is not None and (
        arguments.entries <= 0 or arguments.entries % ENTRIES_UNIT
    ):
        parser.error(f"--entries must be a positive multiple of {ENTRIES_UNIT}")
    return arguments


def measure(scenario: Scenario, rounds: int, size: int) -> dict[Kind, list[Figures]]:
    """The servers take turns, and turns at going first, so that drift weighs on both alike."""
    results: dict[Kind, list[Figures]] = {kind: [] for kind in scenario.kinds}
    for number in range(rounds):
        for kind in scenario.kinds if number % 2 else reversed(scenario.kinds):
            with tempfile.TemporaryDirectory() as directory, Servers(Path(directory)) as servers:
                results[kind].append(scenario.measure(servers, kind, size))
    return results


def with_spread(values: list[float]) -> str:
    digits = 2 if median(values) < 10 else 0
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def report(scenario: Scenario, rounds: int, size: int) -> bool:
    """Measures the scenario and prints its rows. False if it missed a target."""
    results = measure(scenario, 1 if scenario.is_run_once else rounds, size)
    all_met = True
    for index, figure in enumerate(results[WEIR][0]):
        weir, redis = ([one[figure] for one in results.get(kind, [])] for kind in (WEIR, REDIS_88))
        verdict, is_met = "", True
        if redis:
            ratio = median(weir) / median(redis)
            verdict = f"{ratio:.2f}"
            if target := scenario.targets.get(figure):
                is_met = ratio <= target
                verdict += f" (target {target:.2f}: {'met' if is_met else 'MISSED'})"
        if limit := scenario.limits(size).get(figure):
            is_met = max(weir) < limit
            verdict = f"(target under {limit}: {'met' if is_met else 'MISSED'})"
        if limit := scenario.median_limits.get(figure):
            is_met = median(weir) <= limit
            verdict = f"(target {limit}: {'met' if is_met else 'MISSED'})"
        all_met &= is_met
        summary = "" if index else f"{scenario.summary}; {size:,} {scenario.unit}"
        cells = (summary, figure, with_spread(weir), with_spread(redis) if redis else "", verdict)
        print(f"| {' | '.join(cells)} |", flush=True)
    return all_met


def main() -> int:
    arguments = parse_arguments()
    print(
        f"Medians (least to most) of {arguments.rounds} rounds; "
        f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} at the start.\n\n"
        "| Scenario | Figure | Weir | Redis 8.8 | Ratio |\n|---|---|---|---|---|",
        flush=True,
    )
    chosen = [SCENARIOS[name] for name in arguments.scenarios or SCENARIOS]
    sizes = {"entries": arguments.entries, "seconds": arguments.seconds}
    met = [report(one, arguments.rounds, sizes.get(one.unit) or one.size) for one in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
