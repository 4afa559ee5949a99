"""CPU for each command that job frameworks send to a hash, a list, a set or a sorted set, and RAM.

Each type is measured in three shapes: many small collections, a large one, and one ten times that.
"""

import hashlib
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

from harness import Kind, Node, Servers, encode
from measuring import NO_DISK, Figures, cpu_seconds

SMALL = 10

_END = b"$3\r\nend\r\n"
_SCRIPT = "return redis.call('HEXISTS',KEYS[1],ARGV[1])+redis.call('HLEN',KEYS[1])"
_SCRIPT_HASH = hashlib.sha1(_SCRIPT.encode()).hexdigest()
_PRIME = 1_000_003
_SCORE = 1_790_000_000_000

# Of what the first server answered, which the other must answer too.
_digests: dict[tuple[int, bytes], bytes] = {}


def _exchange(node: Node, requests: bytes) -> bytes:
    """All in one pipeline, so that the kernel's share is small."""
    replies = bytearray()
    with socket.create_connection(node.address, 600) as connection, ThreadPoolExecutor(1) as pool:
        sent = pool.submit(connection.sendall, requests + encode("ECHO", "end"))
        while not replies.endswith(_END):
            received = connection.recv(1 << 20)
            assert received, "the server closed the connection"
            replies += received
        sent.result()
    return bytes(replies)


def _cpu_microseconds(node: Node, requests: bytes, elements: int) -> float:
    before = cpu_seconds(node.pid)
    replies = _exchange(node, requests)
    spent = cpu_seconds(node.pid) - before
    lines = replies.split(b"\r\n")
    assert not [line for line in lines if line.startswith((b"-ERR", b"-WRONG", b"-NOSCRIPT"))]
    if b"SCAN" not in requests[:20]:
        # The order of a hash table is each server's own.
        digest = hashlib.sha1(b"".join(sorted(lines))).digest()
        expected = _digests.setdefault((elements, hashlib.sha1(requests).digest()), digest)
        assert digest == expected, f"the servers' replies differ for {requests[:80]!r}"
    return spent * 1e6


def _words(template: str, key: int, number: int) -> list[str]:
    fields = {"key": f"queue:{key}", "member": f"job:{number:08}", "score": _SCORE + number}
    return template.format(**fields, number=number).split()


@cache
def _filling(command: str, element: str, keys: int, elements: int) -> bytes:
    return b"".join(
        encode(
            command,
            f"queue:{key}",
            *(
                word
                for place in range(first, min(first + 100, elements))
                for word in _words(element, key, place * _PRIME % elements)
            ),
        )
        for key in range(keys)
        for first in range(0, elements, 100)
    )


@cache
def _requests(template: str, turn: int, keys: int, elements: int, count: int) -> bytes:
    """Each turn names other elements, so that what one command removes is there for the next."""
    return b"".join(
        encode(*_words(template, index % keys, (index // keys * SMALL + turn) * _PRIME % elements))
        for index in range(count)
    )


@dataclass(frozen=True)
class Workload:
    fill: str
    element: str
    # In this order, and each once for every SMALL elements of the large shape.
    commands: tuple[str, ...]
    # Its reply is the whole collection, so it is sent once to each, and costed by the element.
    whole: str = ""

    def _names(self) -> list[str]:
        return [template.split()[0] for template in (self.whole, *self.commands) if template]

    def compared_figures(self) -> list[str]:
        names = [*(f"{name}, µs" for name in self._names()), "RAM, bytes an element"]
        return [f"{name}, {shape}" for name in names for shape in ("small", "large", "tenfold")]

    def growth_figures(self) -> list[str]:
        return [name.replace("large", "growth") for name in self.compared_figures()[1::3]]

    def _measure_shape(self, node: Node, keys: int, elements: int, count: int) -> Figures:
        # Weir has a replication backlog of a fixed size even with no replica. This fills it.
        node.connect().pipeline([("SET", "filler", bytes(50_000))] * 50 + [("DEL", "filler")])
        node.call("SCRIPT", "LOAD", _SCRIPT)
        empty = int(node.info("memory")["used_memory"])
        _exchange(node, _filling(self.fill, self.element, keys, elements))
        used = int(node.info("memory")["used_memory"]) - empty
        figures = {"RAM, bytes an element": used / keys / elements}
        if self.whole:
            requests = _requests(self.whole, 0, keys, elements, keys)
            spent = _cpu_microseconds(node, requests, elements)
            figures[f"{self._names()[0]}, µs"] = spent / keys / elements
        for turn, template in enumerate(self.commands):
            name = template.split()[0]
            requests = _requests(template, turn % SMALL, keys, elements, count)
            figures[f"{name}, µs"] = _cpu_microseconds(node, requests, elements) / count
        return figures

    def measure(self, servers: Servers, kind: Kind, size: int) -> Figures:
        shapes = {"small": (size // SMALL, SMALL), "large": (1, size), "tenfold": (1, 10 * size)}
        measured = {}
        for shape, (keys, elements) in shapes.items():
            node = servers.start(*NO_DISK, kind=kind)
            measured[shape] = self._measure_shape(node, keys, elements, size // SMALL)
            node.kill()
        measured["growth"] = {
            name: measured["tenfold"][name] / value for name, value in measured["large"].items()
        }
        return {
            f"{name}, {shape}": figures[name]
            for name in measured["small"]
            for shape, figures in measured.items()
        }


WORKLOADS = {
    "hash": Workload(
        "HSET",
        "{member} {number}",
        (
            "HGET {key} {member}",
            "HMGET {key} {member} absent",
            "HEXISTS {key} {member}",
            "HLEN {key}",
            "HSCAN {key} 0",
            f"EVALSHA {_SCRIPT_HASH} 1 {{key}} {{member}}",
            "HINCRBY {key} {member} 1",
            "HINCRBYFLOAT {key} {member} 0.25",
            "HSET {key} new:{member} waiting",
            "HMSET {key} {member} active",
            "HDEL {key} {member}",
        ),
        whole="HGETALL {key}",
    ),
    "list": Workload(
        "RPUSH",
        "{member}",
        (
            "LLEN {key}",
            "LINDEX {key} 3",
            "LRANGE {key} 0 9",
            "LSET {key} -2 {member}",
            "RPUSH {key} {member}",
            "LPUSH {key} next",
            "LPOS {key} next",
            "LREM {key} 1 next",
            "RPOPLPUSH {key} active:{key}",
            "BLMOVE {key} active:{key} LEFT RIGHT 1",
            "LTRIM {key} 1 -1",
            "LPOP {key}",
            "RPOP {key}",
            "BLPOP {key} 1",
            "BRPOP {key} 1",
        ),
    ),
    "set": Workload(
        "SADD",
        "{member}",
        (
            "SISMEMBER {key} {member}",
            "SCARD {key}",
            "SSCAN {key} 0",
            "SADD {key} new:{member}",
            "SREM {key} {member}",
        ),
        whole="SMEMBERS {key}",
    ),
    "sorted set": Workload(
        "ZADD",
        "{score} {member}",
        (
            "ZSCORE {key} {member}",
            "ZCARD {key}",
            "ZCOUNT {key} 0 {score}",
            "ZLEXCOUNT {key} - [{member}",
            "ZRANGE {key} {number} {number} WITHSCORES",
            "ZREVRANGE {key} 0 9",
            "ZRANGEBYSCORE {key} {score} +inf LIMIT 0 10",
            "ZREVRANGEBYSCORE {key} {score} 0 WITHSCORES LIMIT 0 10",
            "ZRANGEBYLEX {key} [{member} + LIMIT 0 10",
            "ZADD {key} {score}.5 new:{member}",
            "ZREM {key} {member}",
            "ZREMRANGEBYSCORE {key} {score} {score}",
            "ZREMRANGEBYRANK {key} 0 0",
            "ZPOPMIN {key}",
            "BZPOPMIN {key} 1",
        ),
    ),
}
