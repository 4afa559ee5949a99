"""A wall clock that moves only when a test moves it."""

import ctypes
import mmap
from pathlib import Path

from harness.node import Node
from harness.shims import build_shim


class Clock:
    """One time for any number of Weir nodes.

    clock.govern(node)  # Before it starts.
    clock.set(clock.now + 1000)
    """

    def __init__(self, directory: Path) -> None:
        path = directory / "clock"
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self._unix_ms = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 8))
        self._environment = build_shim("clock_shim", directory) | {"WEIR_CLOCK_FILE": str(path)}
        self.set(1_700_000_000_000)

    @property
    def now(self) -> int:
        return self._unix_ms.value

    def set(self, unix_ms: int) -> None:
        self._unix_ms.value = unix_ms

    def govern(self, node: Node) -> None:
        node.environment |= self._environment
