"""Polling, so that no test sleeps and hopes."""

import time
from collections.abc import Callable
from typing import TypeVar

from harness.node import Node
from harness.resp import PATIENCE_SECONDS

Value = TypeVar("Value")


def wait_until(
    condition: Callable[[], Value | None],
    what: str | Callable[[], str] = "the condition",
    timeout: float = PATIENCE_SECONDS,
) -> Value:
    """Returns the first true value of `condition`. `what` says what was awaited, on a failure.

    wait_until(lambda: node.call("DBSIZE") == 0, "the key to expire")
    """
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def wait_for_blocked(node: Node, count: int) -> None:
    """Until exactly `count` clients are blocked."""
    wait_until(
        lambda: int(node.info("clients")["blocked_clients"]) == count,
        f"{count} blocked clients on {node}",
    )


def wait_for_catch_up(primary: Node, *replicas: Node) -> None:
    """Until each replica has applied all that `primary`, which may be a replica too, has sent.

    This compares offsets, which says nothing about the data: assert_same_data() does both.
    """
    for replica in replicas:
        _wait_for_replica(primary, replica)


def _wait_for_replica(primary: Node, replica: Node) -> None:
    def has_caught_up() -> bool:
        ahead, behind = primary.info("replication"), replica.info("replication")
        return (
            behind.get("master_link_status") == "up"
            and behind["master_replid"] == ahead["master_replid"]
            and int(behind["slave_repl_offset"]) >= int(ahead["master_repl_offset"])
        )

    wait_until(
        has_caught_up,
        lambda: (
            f"{replica} to catch up with {primary}:\n"
            f"{primary.info('replication')}\n{replica.info('replication')}\n{replica.log_tail(20)}"
        ),
    )
