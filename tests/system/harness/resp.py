"""A raw RESP2 and RESP3 connection that hides nothing.

on the wire      in Python            on the wire      in Python
+OK              "OK"                 %2 ...           dict (Pairs if exact)
-ERR x           Error("ERR x")       ~2 ...           Set, a list
:1               1                    >2 ...           Push, a list
$1 v             b"v"                 =5 txt:v         Verbatim, bytes
$-1 and _        None                 ,1.5             1.5
*-1              None (NullArray      #t               True
*2 ...           list   if exact)     (123             123
"""

import select
import socket
import ssl
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

Argument = str | bytes | int | float
Reply = Any

PATIENCE_SECONDS = 30.0


@dataclass(frozen=True)
class Error:
    """An error reply, without its leading '-'."""

    text: str

    @property
    def code(self) -> str:
        return self.text.partition(" ")[0]


@dataclass(frozen=True)
class NullArray:
    """RESP2's `*-1`, on an exact connection."""


class Pairs(list[Reply]):
    """A RESP3 map on an exact connection: [key, value] lists, with order and repeats kept."""


class Set(list[Reply]):
    """A RESP3 set."""


class Push(list[Reply]):
    """A RESP3 push message."""


class Verbatim(bytes):
    """A RESP3 verbatim string, without its format."""


def is_error(reply: Reply, prefix: str = "") -> bool:
    return isinstance(reply, Error) and reply.text.startswith(prefix)


def as_dict(reply: Reply) -> dict[str, Reply]:
    """A map, or RESP2's flat form of one, with its keys as text. Values stay as they are."""
    assert isinstance(reply, dict | list), f"not a map: {reply!r}"
    pairs: Iterable[Sequence[Reply]]
    if isinstance(reply, dict):
        pairs = reply.items()
    elif isinstance(reply, Pairs):
        pairs = reply
    else:
        pairs = zip(reply[::2], reply[1::2], strict=True)
    return {_text(key): value for key, value in pairs}


def to_bytes(argument: Argument) -> bytes:
    return argument if isinstance(argument, bytes) else str(argument).encode()


def encode(*arguments: Argument) -> bytes:
    """A command as it goes on the wire."""
    words = [to_bytes(argument) for argument in arguments]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)


def _text(value: bytes | str) -> str:
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


class Connection:
    """Usually made by Node.connect(). Reading raises ConnectionError once the server has closed.

    reader.send("XREAD", "BLOCK", 0, "STREAMS", "s", "$")
    wait_for_blocked(node, 1)
    writer.call("XADD", "s", "1-1", "f", "v")
    assert reader.read() == [[b"s", [[b"1-1", [b"f", b"v"]]]]]
    """

    def __init__(self, connected: socket.socket, *, exact: bool = False) -> None:
        self.socket = connected
        self._exact = exact
        self._buffer = bytearray()

    @classmethod
    def open(
        cls, host: str, port: int, *, exact: bool = False, tls: ssl.SSLContext | None = None
    ) -> Self:
        connected = socket.create_connection((host, port), timeout=PATIENCE_SECONDS)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            connected = tls.wrap_socket(connected, server_hostname=host)
        return cls(connected, exact=exact)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()

    def call(self, *arguments: Argument) -> Reply:
        self.send(*arguments)
        return self.read()

    def pipeline(self, commands: Iterable[Sequence[Argument]]) -> list[Reply]:
        """Sends all the commands in one write, then reads a reply for each."""
        requests = [encode(*command) for command in commands]
        self.send_raw(b"".join(requests))
        return [self.read() for _ in requests]

    def send(self, *arguments: Argument) -> None:
        self.send_raw(encode(*arguments))

    def send_raw(self, data: bytes) -> None:
        self.socket.sendall(data)

    def has_input(self, within: float = 0.0) -> bool:
        """Whether bytes, or the close, have arrived or do so within that many seconds."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(self._buffer or poller.poll(within * 1000))

    def read_until_closed(self) -> bytes:
        """Everything unread. Raises TimeoutError if the server keeps the connection open."""
        try:
            while True:
                self._receive()
        except ConnectionError:
            return self.read_bytes(len(self._buffer))

    def read_bytes(self, count: int) -> bytes:
        while len(self._buffer) < count:
            self._receive()
        data = bytes(self._buffer[:count])
        del self._buffer[:count]
        return data

    def read_line(self) -> bytes:
        """The next line, without its CRLF."""
        while (end := self._buffer.find(b"\r\n")) < 0:
            self._receive()
        return self.read_bytes(end + 2)[:-2]

    def read(self) -> Reply:
        line = self.read_line()
        marker, rest = line[:1], line[1:]
        if marker in (b"$", b"=", b"!"):
            return self._read_string(marker, int(rest))
        if marker in (b"*", b"~", b">", b"%"):
            return self._read_aggregate(marker, int(rest))
        return _scalar(marker, rest)

    def _read_string(self, marker: bytes, length: int) -> Reply:
        if length == -1:
            return None
        data = self.read_bytes(length + 2)
        assert data.endswith(b"\r\n"), f"no CRLF after a string of {length} bytes: {data[-40:]!r}"
        if marker == b"=":
            return Verbatim(data[4:-2])
        return Error(_text(data[:-2])) if marker == b"!" else data[:-2]

    def _read_aggregate(self, marker: bytes, count: int) -> Reply:
        if count == -1:
            return NullArray() if self._exact else None
        if marker == b"%":
            pairs = Pairs([self.read(), self.read()] for _ in range(count))
            return pairs if self._exact else dict(pairs)
        items = [self.read() for _ in range(count)]
        if marker == b"*":
            return items
        return Set(items) if marker == b"~" else Push(items)

    def _receive(self) -> None:
        data = self.socket.recv(1 << 16)
        if not data:
            raise ConnectionError("the server closed the connection")
        self._buffer += data


def _scalar(marker: bytes, rest: bytes) -> Reply:
    match marker:
        case b"+":
            return _text(rest)
        case b"-":
            return Error(_text(rest))
        case b":" | b"(":
            return int(rest)
        case b",":
            return float(rest)
        case b"#":
            return rest == b"t"
        case b"_":
            return None
    raise AssertionError(f"not a reply: {marker + rest!r}")
