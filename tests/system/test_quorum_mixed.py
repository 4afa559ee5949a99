"""Failovers of every kind under load. WEIR_FAILOVERS=200 asks for that many."""

import itertools
import os
import random
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness import Argument, Connection, Group, Node, Reply, Servers, is_error, wait_until
from quorum_drills import HASTY, wipe

ROUNDS = int(os.environ.get("WEIR_FAILOVERS", "6"))
SEED = int(os.environ.get("WEIR_SEED", "1"))
# The member is not the primary, or not one that can commit.
REDIRECTIONS = ("READONLY", "LOADING", "NOREPLICAS", "EXECABORT", "UNBLOCKED", "MASTERDOWN")


class Client:
    """Tries the members in turn until one answers a whole batch, as an application would."""

    def __init__(self, group: Group, done: threading.Event) -> None:
        self._addresses = itertools.cycle([node.address for node in group.nodes])
        self._connection: Connection | None = None
        self.done = done
        self.answered = 0

    def attempt(self, *commands: Sequence[Argument]) -> list[Reply] | None:
        """None if the outcome is unknown."""
        self.done.wait(0.004)
        with suppress(ConnectionError):
            self._connection = self._connection or Connection.open(*next(self._addresses))
            for command in commands:
                self._connection.send(*command)
            # A frozen primary never answers.
            if self._connection.has_input(within=0.5):
                replies = [self._connection.read() for _ in commands]
                errors = [reply for reply in replies if is_error(reply)]
                assert all(error.code in REDIRECTIONS for error in errors), errors
                if not errors:
                    self.answered += 1
                    return replies
        self.close()
        return None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def produce(client: Client) -> dict[bytes, int]:
    """Resends until it is answered, so each number must be in the stream exactly once."""
    added: dict[bytes, int] = {}
    while not client.done.is_set():
        number = len(added)
        if replies := client.attempt(("XADD", "jobs", "IDMP", "p", number, "*", "n", number)):
            assert replies[0] not in added
            added[replies[0]] = number
    return added


def transact(client: Client) -> list[int]:
    committed = []
    for number in itertools.takewhile(lambda _: not client.done.is_set(), itertools.count()):
        halves = [("XADD", key, "*", "n", number) for key in ("left", "right")]
        if client.attempt(("MULTI",), *halves, ("INCR", "pairs"), ("EXEC",)):
            committed.append(number)
    return committed


def consume(client: Client) -> tuple[list[bytes], set[bytes]]:
    """What it was given as new, and what it has acknowledged. It leaves some entries pending."""
    delivered: list[bytes] = []
    acknowledged: set[bytes] = set()
    read = ("XREADGROUP", "GROUP", "g", "c", "COUNT", 5, "STREAMS", "jobs", ">")
    while not client.done.is_set():
        replies = client.attempt(read)
        if replies and isinstance(replies[0], list) and replies[0]:
            ids = [entry[0] for entry in replies[0][0][1]]
            delivered += ids
            if len(delivered) % 7 and client.attempt(("XACK", "jobs", "g", *ids)):
                acknowledged.update(ids)
    return delivered, acknowledged


def others(group: Group, node: Node) -> list[Node]:
    return [other for other in group.nodes if other is not node]


def kill(group: Group, primary: Node) -> None:
    primary.kill()
    group.primary()
    primary.start()


def freeze(group: Group, primary: Node) -> None:
    primary.pause()
    group.primary(others(group, primary))
    primary.resume()


def hand_over(group: Group, primary: Node) -> None:
    def has_moved() -> bool:
        with suppress(ConnectionError):
            primary.call("FAILOVER")
        return group.primary() is not primary

    wait_until(has_moved, "a handover")


def terminate(_: Group, primary: Node) -> None:
    primary.restart()


def lose_directory(_: Group, primary: Node) -> None:
    wipe(primary)
    primary.start()


def kill_all(group: Group, _: Node) -> None:
    for node in group.nodes:
        node.kill()
    for node in group.nodes:
        node.start(wait=False)
    for node in group.nodes:
        wait_until(lambda node=node: listens(node), f"{node} to listen")


def listens(node: Node) -> bool:
    with suppress(ConnectionError):
        return bool(node.info("server"))
    return False


FAULTS: list[Callable[[Group, Node], None]] = [
    *(kill, freeze, hand_over, terminate, lose_directory, kill_all)
]


def numbers(primary: Node, key: str) -> dict[bytes, int]:
    return {name: int(fields[1]) for name, fields in primary.call("XRANGE", key, "-", "+")}


def wait_for_progress(clients: list[Client], stopped: Callable[[], bool]) -> None:
    goals = [(client, client.answered + 5) for client in clients]
    wait_until(
        lambda: stopped() or all(client.answered >= goal for client, goal in goals),
        "every client to carry on",
    )


@pytest.mark.timeout(120 + 10 * ROUNDS)
def test_mixed_failovers_lose_nothing(servers: Servers) -> None:
    storage = ("--auto-aof-rewrite-min-size", "64kb", "--stream-cache-size", "64kb")
    group = Group(servers, *HASTY, *storage, "--stream-idmp-duration", 86400).start()
    assert group.primary().call("XGROUP", "CREATE", "jobs", "g", 0, "MKSTREAM") == "OK"
    chance, done = random.Random(SEED), threading.Event()
    plan = [fault for _ in range(ROUNDS) for fault in chance.sample(FAULTS, len(FAULTS))]
    clients = [Client(group, done) for _ in range(3)]
    with ThreadPoolExecutor(len(clients)) as pool:
        work = list(map(pool.submit, (produce, transact, consume), clients))
        try:
            for fault in plan[:ROUNDS]:
                wait_for_progress(clients, lambda: any(one.done() for one in work))
                fault(group, group.settle())
                group.settle()
            wait_for_progress(clients, lambda: any(one.done() for one in work))
        finally:
            done.set()
    for client in clients:
        client.close()
    added, committed, (delivered, acknowledged) = (one.result() for one in work)

    for node in group.nodes:
        assert node.call("CONFIG", "SET", "failover-timeout", 60_000) == "OK"
    group.assert_same_data()
    primary = group.primary()
    jobs = numbers(primary, "jobs")
    assert added.items() <= jobs.items()
    assert list(jobs.values()) in (list(range(len(added))), list(range(len(added) + 1)))
    left, right = (list(numbers(primary, key).values()) for key in ("left", "right"))
    assert left == right
    assert set(committed) <= set(left)
    assert int(primary.call("GET", "pairs")) == len(left) == len(set(left))
    assert len(delivered) == len(set(delivered))
    assert acknowledged <= set(delivered) <= jobs.keys()
    pending = {row[0] for row in primary.call("XPENDING", "jobs", "g", "-", "+", len(jobs))}
    assert pending
    assert not pending & acknowledged
    print(f"{ROUNDS} failovers: {len(added)} entries, {len(committed)} transactions")
