"""A network between the members of a group that can be cut without a reset, and without root."""

import selectors
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from harness import Group, Node

# Each member is listed at its own port on this address, where the relay listens.
FRONT = "127.0.0.2"
# The tag of `sender` in a MemberHello. It follows the list of members, and is left out if 0.
SENDER_TAG = b"\x20"


@dataclass
class _End:
    other: socket.socket
    members: set[Node]  # Of both ends, as far as they are known.


class Relay:
    """Made before the group starts. Clients still connect directly."""

    def __init__(self, group: Group) -> None:
        self._nodes = sorted(group.nodes, key=lambda node: node.port)
        self._members = ",".join(f"{FRONT}:{node.port}" for node in self._nodes).encode()
        self._isolated: Node | None = None
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._selector = selectors.DefaultSelector()
        for node in self._nodes:
            node.flags += ["--members", self._members, "--replica-announce-ip", FRONT]
            listener = socket.create_server((FRONT, node.port))
            self._selector.register(listener, selectors.EVENT_READ, node)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            self._close(key.fileobj)
        self._selector.close()

    def isolate(self, node: Node) -> None:
        """From now on, nothing to or from the node arrives, not even a close."""
        self._isolated = node

    def _run(self) -> None:
        while not self._done.is_set():
            for key, _ in self._selector.select(0.05):
                if isinstance(key.data, Node):
                    self._accept(key.fileobj, key.data)
                elif key.fileobj.fileno() >= 0:
                    self._forward(key.fileobj, key.data)

    def _accept(self, listener: socket.socket, node: Node) -> None:
        near, _ = listener.accept()
        try:
            far = socket.create_connection(node.address)
        except ConnectionError:
            near.close()
            return
        members = {node}
        for one, other in ((near, far), (far, near)):
            one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(one, selectors.EVENT_READ, _End(other, members))

    def _forward(self, source: socket.socket, end: _End) -> None:
        data = b""
        with suppress(ConnectionError):
            data = source.recv(1 << 16)
        if rest := data.partition(self._members)[2]:
            end.members.add(self._nodes[rest[1] if rest.startswith(SENDER_TAG) else 0])
        if not data:
            self._close(source)
        if self._isolated in end.members or end.other.fileno() < 0:
            return
        if data:
            with suppress(ConnectionError):
                end.other.sendall(data)
        else:
            self._close(end.other)

    def _close(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        connection.close()
