"""What is measured. A scenario starts its own servers, of the given kind, and returns figures."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import collection_costs
import failovers
from harness import REDIS_88, WEIR, Kind, Node, Servers, as_dict
from harness.storage import file_bytes, take_checkpoint
from measuring import (
    BLOCKS,
    CPU,
    ELECTIONS,
    FILES,
    GAP,
    MEMORY,
    NO_DISK,
    PEAK,
    RESTART,
    STREAM_MEMORY,
    Figures,
    load,
    peak_resident_bytes,
    resident_bytes,
)

# As in workloads.c.
STREAM = "orders"
GROUP = "workers"
SMALL_STREAMS = 100_000

CONNECTIONS = 50
SMALL_CACHE = ("--stream-cache-size", "64mb")
MEGABYTE = 1024 * 1024


@dataclass(frozen=True)
class Scenario:
    summary: str
    measure: Callable[[Servers, Kind, int], Figures]
    # The most that Weir's median may be, as a share of Redis's.
    targets: Figures = field(default_factory=dict)
    # What Weir's figures must stay under in every round, for a number of entries.
    limits: Callable[[int], Figures] = lambda _: {}
    # The most that Weir's median may be.
    median_limits: Figures = field(default_factory=dict)
    # The measure's last argument, and what it counts. An option of that name overrides it.
    size: int = 2_000_000
    unit: str = "entries"
    kinds: tuple[Kind, ...] = (WEIR, REDIS_88)
    # For one that is too long to repeat.
    is_run_once: bool = False


def _drill(summary: str, fault: str, most_ms: int) -> Scenario:
    return Scenario(
        f"A group of three: {summary}",
        failovers.drill(fault),
        median_limits={GAP: most_ms},
        size=1,
        unit="fault a drill",
        kinds=(WEIR,),
    )


def _collection(name: str) -> Scenario:
    workload = collection_costs.WORKLOADS[name]
    return Scenario(
        f"The commands of a {name}",
        workload.measure,
        targets=dict.fromkeys(workload.compared_figures(), 1),
        median_limits=dict.fromkeys(workload.growth_figures(), collection_costs.MOST_GROWTH),
        size=100_000,
        unit="elements",
    )


def _fill(node: Node, entries: int, pipeline: int = 32) -> Figures:
    figures = load(node, "xadd", entries, CONNECTIONS, pipeline)
    assert node.call("XLEN", STREAM) == entries
    return figures


def _add(servers: Servers, kind: Kind, entries: int) -> Figures:
    node = servers.start(*NO_DISK, kind=kind)
    empty = resident_bytes(node.pid)
    return _fill(node, entries) | {MEMORY: (resident_bytes(node.pid) - empty) / entries}


def _add_singly(servers: Servers, kind: Kind, entries: int) -> Figures:
    return _fill(servers.start(*NO_DISK, kind=kind), entries // 10, pipeline=1)


def _read_ranges(servers: Servers, kind: Kind, entries: int) -> Figures:
    node = servers.start(*NO_DISK, kind=kind)
    _fill(node, entries)
    return load(node, "xrange", entries, connections=1, pipeline=1)


def _consume(servers: Servers, kind: Kind, entries: int) -> Figures:
    node = servers.start(*NO_DISK, kind=kind)
    _fill(node, entries)
    assert node.call("XGROUP", "CREATE", STREAM, GROUP, 0) == "OK"
    figures = load(node, "xreadgroup", entries, CONNECTIONS, pipeline=1)
    group = as_dict(node.call("XINFO", "GROUPS", STREAM)[0])
    assert (group["entries-read"], group["pending"]) == (entries, 0), group
    return figures


def _outgrow_the_cache(servers: Servers, _: Kind, entries: int) -> Figures:
    node = servers.start(*SMALL_CACHE)
    figures = _fill(node, entries)
    load(node, "xrange", entries, connections=1, pipeline=1)
    take_checkpoint(node)
    # A block that is in no block file yet is in the checkpoint.
    stored = file_bytes(node, "blocks-*") + file_bytes(node, "checkpoint")
    return figures | {PEAK: peak_resident_bytes(node.pid) / MEGABYTE, BLOCKS: stored / entries}


def _limits_beyond_the_cache(entries: int) -> Figures:
    return {PEAK: 256 if entries <= 10_000_000 else 512, BLOCKS: 50}


def _restart(servers: Servers, kind: Kind, entries: int) -> Figures:
    node = servers.start(*(SMALL_CACHE if kind == WEIR else NO_DISK), kind=kind)
    _fill(node, entries)
    newest = node.call("XREVRANGE", STREAM, "+", "-", "COUNT", 1)
    if kind != WEIR:
        assert node.call("SAVE") == "OK"
    node.kill()
    started = time.monotonic()
    node.start()
    assert node.call("XLEN", STREAM) == entries
    assert node.call("XREVRANGE", STREAM, "+", "-", "COUNT", 1) == newest
    return {RESTART: time.monotonic() - started}


def _add_to_small_streams(servers: Servers, kind: Kind, entries: int) -> Figures:
    node = servers.start(*(SMALL_CACHE if kind == WEIR else NO_DISK), kind=kind)
    empty = resident_bytes(node.pid)
    load(node, "xadd-spread", entries, CONNECTIONS, pipeline=32)
    memory = (resident_bytes(node.pid) - empty) / SMALL_STREAMS
    assert node.call("DBSIZE") == SMALL_STREAMS
    assert node.call("XLEN", f"{STREAM}:0") == entries // SMALL_STREAMS
    if kind != WEIR:
        assert node.call("SAVE") == "OK"
    return {STREAM_MEMORY: memory, FILES: sum(path.is_file() for path in node.dir.rglob("*"))}


SCENARIOS = {
    "xadd": Scenario("XADD, 50 connections, pipeline 32", _add, targets={CPU: 2 / 3}),
    "xadd-single": Scenario("XADD, 50 connections, no pipeline", _add_singly),
    "xrange": Scenario("XRANGE COUNT 1000, one connection", _read_ranges),
    "consume": Scenario("XREADGROUP COUNT 100 and XACK, 50 consumers", _consume),
    "disk": Scenario(
        "XADD, then XRANGE of it all, on disk with a 64 MB cache",
        _outgrow_the_cache,
        limits=_limits_beyond_the_cache,
        size=10_000_000,
        kinds=(WEIR,),
    ),
    "restart": Scenario(
        "Restart after kill -9; Redis loads an RDB",
        _restart,
        targets={RESTART: 1 / 5},
        size=10_000_000,
    ),
    "small-streams": Scenario(
        "100,000 streams",
        _add_to_small_streams,
        targets={STREAM_MEMORY: 1},
        limits=lambda _: {FILES: 100},
        size=1_000_000,
    ),
    **{name.replace(" ", "-"): _collection(name) for name in collection_costs.WORKLOADS},
    "kill": _drill("kill -9 of the primary", "kill", 100),
    "handover": Scenario(
        "A group of three: FAILOVER",
        failovers.hand_over,
        median_limits={GAP: 50},
        size=200,
        unit="writes before and after",
        kinds=(WEIR,),
    ),
    "freeze": _drill("the primary freezes", "freeze", failovers.TIMEOUT_MS + 250),
    "partition": _drill("the primary is cut off", "partition", failovers.TIMEOUT_MS + 250),
    "steady": Scenario(
        "A group of three at full load, with checkpoints and a full sync",
        failovers.stay_steady,
        limits=lambda _: {ELECTIONS: 1},
        size=600,
        unit="seconds",
        kinds=(WEIR,),
        is_run_once=True,
    ),
}
