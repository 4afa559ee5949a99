"""Drives the load generator, and reads what a server has used from /proc."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from harness import Node, wait_for_catch_up, wait_until

CPU = "CPU, µs each"
RATE = "thousands a second"
P50 = "p50, ms"
P99 = "p99, ms"
P999 = "p99.9, ms"
PENDING_MEMORY = "RAM, bytes a pending entry"
MEMORY = "RAM, bytes an entry"
PEAK = "peak RSS, MB"
BLOCKS = "block files, bytes an entry"
RESTART = "restart, seconds"
STREAM_MEMORY = "RAM, bytes a stream"
FILES = "files"
GAP = "ms without an acknowledged write"
ELECTIONS = "elections"

# With Redis's size of backlog, which Weir keeps even when it has no replica.
NO_DISK = ("--save", "", "--appendonly", "no", "--repl-backlog-size", "1mb")
SYNCED = ("--save", "", "--appendonly", "yes", "--appendfsync", "always")
CONNECTIONS = 50
# At ten times the size. A logarithm and cache misses fit in this. Anything linear does not.
MOST_GROWTH = 2

# As in workloads.c.
STREAM = "orders"
GROUP = "workers"

Figures = dict[str, float]


def more_is_better(figure: str) -> bool:
    return figure.endswith(RATE)


def cpu_seconds(pid: int) -> float:
    """User and system time of every thread of the process, and of its children, ended or not."""
    process = Path(f"/proc/{pid}")
    # The clock that clock_getcpuclockid() names counts nanoseconds.
    own = time.clock_gettime(~pid << 3 | 2)
    # After the name, which may hold spaces: cutime and cstime.
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[13:15]
    # Only the main thread forks, and others come and go.
    children = map(int, (process / f"task/{pid}/children").read_text().split())
    try:
        running = sum(map(cpu_seconds, children))
    except OSError:  # One has just ended, and is now in the ticks.
        return cpu_seconds(pid)
    return own + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + running


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def peak_resident_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def _run_load(
    node: Node, workload: str, size: tuple[int, ...], keys: int, rate: int, waits: bool
) -> dict[str, float]:
    arguments = (os.environ["WEIR_LOAD"], node.port, workload, *size, keys, rate, int(waits))
    return dict(json.loads(subprocess.check_output([str(argument) for argument in arguments])))


def _offset(node: Node) -> int:
    return int(node.info("replication")["master_repl_offset"])


def load(
    nodes: Sequence[Node],
    workload: str,
    entries: int,
    connections: int = 1,
    pipeline: int = 1,
    *,
    keys: int = 1,
    waits: bool = False,
) -> Figures:
    """Runs a workload of workloads.c on the first node, as fast as it goes. A wrong reply fails it.

    `waits` ends each batch with WAITAOF. The CPU is that of all the nodes, until they are level.
    """
    before = sum(cpu_seconds(node.pid) for node in nodes)
    result = _run_load(nodes[0], workload, (entries, connections, pipeline), keys, 0, waits)
    if nodes[1:]:
        # With I/O threads that spin, a peer's replicas can be a minute behind.
        goal = _offset(nodes[0])
        wait_until(lambda: min(map(_offset, nodes)) >= goal, "the replicas", timeout=600)
        wait_for_catch_up(*nodes)
    cpu = sum(cpu_seconds(node.pid) for node in nodes) - before
    return {RATE: entries / result["seconds"] / 1e3, CPU: cpu / entries * 1e6}


def latencies(
    node: Node,
    workload: str,
    entries: int,
    connections: int = 1,
    pipeline: int = 1,
    *,
    rate: int,
    waits: bool,
) -> Figures:
    """Of a batch, with `rate` requests offered each second."""
    result = _run_load(node, workload, (entries, connections, pipeline), 1, rate, waits)
    names = {P50: "p50_ns", P99: "p99_ns", P999: "p999_ns"}
    return {figure: result[name] / 1e6 for figure, name in names.items()}
