"""Everything that a server holds, in a form that can be compared with another's."""

from collections.abc import Collection, Iterator
from itertools import count
from typing import Any

from harness.kinds import REDIS_88, WEIR, Kind
from harness.node import Node
from harness.resp import Argument, Connection, Reply, as_dict, is_error
from harness.waiting import wait_for_catch_up

State = dict[Any, Any]

# Layout and clock readings, which two faithful copies need not share.
_INCIDENTAL = {"radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time"}

# Redis 8's additions.
NEWER_FIELDS = {
    "idmp-duration",
    "idmp-maxsize",
    "pids-tracked",
    "iids-tracked",
    "iids-added",
    "iids-duplicates",
    "nacked-count",
}


def snapshot(node: Node) -> State:
    """{database: {key: state}}, without empty databases. A key's state is one of

    {"type": "string", "expires-at": -1, "value": b"v"}
    {"type": "list", "expires-at": -1, "value": [b"v"]}, and the same, sorted, for a set
    {"type": "zset", "expires-at": -1, "value": [(b"m", 1.5)]}
    {"type": "hash", "expires-at": -1, "fields": {b"f": {"value": b"v", "field-expires-at": 17...}}}
    {"type": "stream", "expires-at": -1, "length": 1, "last-generated-id": b"1-1", ...,
     "entries": {b"1-1": [b"f", b"v"]},
     "groups": {b"g": {"last-delivered-id": b"1-1", "entries-read": 1, "lag": 0, ...,
                       "pending": {b"1-1": {"owner": b"c", "delivery-time": 17...,
                                            "delivery-count": 1}},
                       "consumers": {b"c": {"pel-count": 1, "pending": [b"1-1"]}}}}}

    with the other fields of XINFO STREAM FULL under their own names.
    """
    state: State = {}
    with node.connect() as connection:
        for database, keys in _keys_by_database(connection):
            connection.call("SELECT", database)
            state[database] = _read_keys(connection, sorted(keys))
    return state


def streams(state: State) -> Iterator[State]:
    """The streams of a snapshot."""
    return (key for keys in state.values() for key in keys.values() if key["type"] == "stream")


def differences(left: Any, right: Any, ignore: Collection[str] = (), path: str = "") -> list[str]:
    """A line for each place where two snapshots differ, apart from the fields named in `ignore`."""
    if not (isinstance(left, dict) and isinstance(right, dict)):
        return [] if left == right else [f"{path}: {left!r:.300} != {right!r:.300}"]
    found = []
    for name in {**left, **right}:
        if name not in ignore:
            sides = left.get(name, "(absent)"), right.get(name, "(absent)")
            found += differences(*sides, ignore, f"{path}[{name!r}]")
    return found


def unshared_fields(left: Kind, right: Kind) -> set[str]:
    """The fields that servers of these kinds do not report alike even when their data is equal."""
    if left == right:
        return set()
    # Weir's lag is exact; the others estimate it, each in its own way.
    return {"lag"} if {left, right} == {WEIR, REDIS_88} else {"lag", *NEWER_FIELDS}


def assert_same_data(
    primary: Node, *replicas: Node, ignore: Collection[str] = (), wait: bool = True
) -> None:
    """Waits for the replicas to catch up, then compares all their data with the primary's.

    `ignore` names fields of snapshot() to leave out. With wait=False the nodes need not be linked;
    two that each ran the commands themselves differ in "delivery-time".
    """
    if wait:
        wait_for_catch_up(primary, *replicas)
    expected = snapshot(primary)
    for replica in replicas:
        left_out = {*ignore, *unshared_fields(primary.kind, replica.kind)}
        found = differences(expected, snapshot(replica), left_out)
        assert not found, f"{primary} and {replica} differ:\n" + "\n".join(found[:30])


def _keys_by_database(connection: Connection) -> Iterator[tuple[int, list[bytes]]]:
    for first in count(step=17):
        databases = range(first, first + 17)
        replies = connection.pipeline(
            command for database in databases for command in (("SELECT", database), ("KEYS", "*"))
        )
        for database, selected, keys in zip(databases, replies[::2], replies[1::2], strict=True):
            if is_error(selected, "ERR DB index"):
                return
            assert selected == "OK" and not is_error(keys), (selected, keys)
            if keys:
                yield database, keys


def _read_keys(connection: Connection, keys: list[bytes]) -> State:
    types = connection.pipeline(("TYPE", key) for key in keys)
    expiries = connection.pipeline(("PEXPIRETIME", key) for key in keys)
    values = connection.pipeline(map(_reading, keys, types))
    state = {}
    for key, type_name, expiry, value in zip(keys, types, expiries, values, strict=True):
        assert not is_error(value), f"cannot read the {type_name} at {key!r}: {value}"
        content = _content(connection, key, type_name, value)
        state[key] = {"type": type_name, "expires-at": expiry, **content}
    return state


def _reading(key: bytes, type_name: str) -> tuple[Argument, ...]:
    return {
        "hash": ("HGETALL", key),
        "list": ("LRANGE", key, 0, -1),
        "set": ("SMEMBERS", key),
        "stream": ("XINFO", "STREAM", key, "FULL", "COUNT", 0),
        "zset": ("ZRANGE", key, 0, -1, "WITHSCORES"),
    }.get(type_name, ("GET", key))


def _content(connection: Connection, key: bytes, type_name: str, value: Reply) -> State:
    match type_name:
        case "stream":
            return _stream(value)
        case "hash":
            return {"fields": _hash(connection, key, value)}
        case "set":
            return {"value": sorted(value)}
        case "zset":
            # Versions spell a score differently.
            return {"value": list(zip(value[::2], map(float, value[1::2]), strict=True))}
    return {"value": value}


def _hash(connection: Connection, key: bytes, reply: Reply) -> State:
    names = reply[::2]
    assert len(names) == len(set(names)), f"{key!r} has a field twice"
    fields = {name: {"value": value} for name, value in zip(names, reply[1::2], strict=True)}
    expiries = connection.call("HPEXPIRETIME", key, "FIELDS", len(names), *names)
    # Redis 7.0 has no such command.
    for name, expiry in () if is_error(expiries) else zip(names, expiries, strict=True):
        if expiry >= 0:
            fields[name]["field-expires-at"] = expiry
    return fields


def _fields(reply: Reply) -> State:
    return {name: value for name, value in as_dict(reply).items() if name not in _INCIDENTAL}


def _in_id_order(rows: list[Reply]) -> list[Reply]:
    """Checks what a dict, keyed by ID, would hide."""
    ids = [tuple(map(int, row[0].split(b"-"))) for row in rows]
    assert ids == sorted(set(ids)), f"IDs are repeated or out of order: {ids}"
    return rows


def _stream(reply: Reply) -> State:
    stream = _fields(reply)
    stream["entries"] = dict(_in_id_order(stream["entries"]))
    stream["groups"] = {group.pop("name"): group for group in map(_group, stream["groups"])}
    return stream


def _group(reply: Reply) -> State:
    group = _fields(reply)
    group["pending"] = {
        entry_id: {"owner": owner, "delivery-time": time, "delivery-count": deliveries}
        for entry_id, owner, time, deliveries in _in_id_order(group["pending"])
    }
    group["consumers"] = {one.pop("name"): one for one in map(_consumer, group["consumers"])}
    return group


def _consumer(reply: Reply) -> State:
    consumer = _fields(reply)
    consumer["pending"] = [row[0] for row in consumer["pending"]]
    return consumer
