"""What is measured. A scenario starts its own servers, of the given kind, and returns figures."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness import Kind, Node, Servers, as_dict
from measuring import CPU, MEMORY, Figures, load, resident_bytes

# As in workloads.c.
STREAM = "orders"
GROUP = "workers"

CONNECTIONS = 50
NO_DISK = ("--save", "", "--appendonly", "no")


@dataclass(frozen=True)
class Scenario:
    summary: str
    measure: Callable[[Servers, Kind, int], Figures]
    # The most that Weir's median may be, as a share of Redis's.
    targets: Figures = field(default_factory=dict)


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


SCENARIOS = {
    "xadd": Scenario("XADD, 50 connections, pipeline 32", _add, targets={CPU: 2 / 3}),
    "xadd-single": Scenario("XADD, 50 connections, no pipeline", _add_singly),
    "xrange": Scenario("XRANGE COUNT 1000, one connection", _read_ranges),
    "consume": Scenario("XREADGROUP COUNT 100 and XACK, 50 consumers", _consume),
}
