"""The servers of one test."""

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from harness.kinds import WEIR, Kind
from harness.node import Node, ReservedPort
from harness.resp import Argument
from harness.waiting import wait_for_catch_up


class Servers:
    """Starts nodes, and closes them all at the end, the newest first.

    primary = servers.start("--requirepass", "secret")
    replica = servers.replica_of(primary)
    reference = servers.start(kind=REDIS_88)

    node = servers.create()
    (node.dir / "dump.rdb").write_bytes(image)
    node.start()
    """

    def __init__(self, directory: Path, weir_flags: Sequence[Argument] = ()) -> None:
        self.nodes: list[Node] = []
        self._directory = directory
        self._weir_flags = (*shlex.split(os.environ.get("WEIR_FLAGS", "")), *weir_flags)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def create(self, *flags: Argument, kind: Kind = WEIR) -> Node:
        """A node that is not started yet."""
        kind.binary()
        shared = self._weir_flags if kind == WEIR else ()
        node = Node(kind, self._directory / f"{kind}-{len(self.nodes)}", (*shared, *flags))
        self.nodes.append(node)
        self._cleanup.callback(node.close)
        return node

    def start(self, *flags: Argument, kind: Kind = WEIR) -> Node:
        node = self.create(*flags, kind=kind)
        node.start()
        return node

    def replica_of(
        self, primary: Node, *flags: Argument, kind: Kind = WEIR, wait: bool = True
    ) -> Node:
        """Starts a replica, with the primary's password, and waits until it has caught up."""
        password = ("--masterauth", primary.password) if primary.password else ()
        replica = self.start("--replicaof", *primary.address, *password, *flags, kind=kind)
        if wait:
            wait_for_catch_up(primary, replica)
        return replica

    def free_port(self) -> int:
        """A port that stays reserved for this test. A listener on it must set SO_REUSEADDR."""
        port = ReservedPort()
        self._cleanup.callback(port.release)
        return port.number
