"""Drives the load generator, and reads what a server has used from /proc."""

import os
import subprocess
import time
from pathlib import Path

from harness import Node

CPU = "CPU, µs an entry"
RATE = "thousand entries a second"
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

Figures = dict[str, float]


def cpu_seconds(pid: int) -> float:
    """User and system time of every thread of the process, and of its children, ended or not."""
    process = Path(f"/proc/{pid}")
    # The clock that clock_getcpuclockid() names counts nanoseconds.
    own = time.clock_gettime(~pid << 3 | 2)
    # After the name, which may hold spaces: cutime and cstime.
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[13:15]
    children = [
        int(child) for path in process.glob("task/*/children") for child in path.read_text().split()
    ]
    return own + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def peak_resident_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def load(node: Node, workload: str, entries: int, connections: int, pipeline: int) -> Figures:
    """Runs a workload of workloads.c, which fails on any wrong reply."""
    arguments = (os.environ["WEIR_LOAD"], node.port, workload, entries, connections, pipeline)
    cpu_before, started = cpu_seconds(node.pid), time.monotonic()
    subprocess.run([str(argument) for argument in arguments], check=True)
    cpu, elapsed = cpu_seconds(node.pid) - cpu_before, time.monotonic() - started
    return {CPU: cpu / entries * 1e6, RATE: entries / elapsed / 1e3}
