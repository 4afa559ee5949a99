"""deploy/haproxy.cfg in a real HAProxy, in front of a group."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
import redis

from docker_engine import unavailable
from harness import Connection, Group, Node, Servers, is_error, wait_until
from steady_writer import SteadyWriter

CONFIGURATION = Path(__file__).resolve().parents[2] / "deploy" / "haproxy.cfg"
AWKWARD_PASSWORD = "två  $ord \"%s\" #1 \\n 'x', (y)"


@dataclass
class Proxy:
    port: int
    log: Path
    password: str | None

    def connect(self) -> Connection:
        connection = Connection.open("127.0.0.1", self.port)
        if self.password:
            connection.call("AUTH", self.password)
        return connection

    def await_route_to(self, node: Node) -> None:
        """Three connections in a row, since HAProxy takes turns among those it thinks are up."""

        def arrives() -> bool:
            try:
                with self.connect() as connection:
                    return b"tcp_port:%d\r" % node.port in connection.call("INFO", "server")
            except ConnectionError:
                return False

        wait_until(
            lambda: all(arrives() for _ in range(3)),
            lambda: f"a route to {node}:\n{self.log.read_text()}",
        )


StartProxy = Callable[..., Proxy]


@pytest.fixture
def start_proxy(servers: Servers, tmp_path: Path) -> Iterator[StartProxy]:
    unpacked = Path(os.environ.get("WEIR_CACHE") or Path.home() / ".cache/weir") / "haproxy"
    program = shutil.which(unpacked / "usr/sbin/haproxy") or shutil.which("haproxy")
    if not program:
        unavailable("HAProxy is not installed; tests/run fetches it with apt")
    libraries = ":".join(map(str, unpacked.glob("**/lib/*-linux-*")))
    processes: list[subprocess.Popen[bytes]] = []

    def start(group: Group, password: str | None) -> Proxy:
        port = servers.free_port()
        proxy = Proxy(port, tmp_path / f"haproxy-{port}.log", password)
        environment = {
            "LD_LIBRARY_PATH": libraries,
            "WEIR_LISTEN": f"127.0.0.1:{port}",
        }
        if password is not None:
            environment["WEIR_PASSWORD"] = password
        for number, address in enumerate(group.members.split(","), 1):
            environment[f"WEIR_MEMBER{number}"] = address
        with proxy.log.open("wb") as log:
            command = [program, "-db", "-f", str(CONFIGURATION)]
            processes.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
        return proxy

    yield start
    for process in processes:
        process.terminate()
        process.wait(30)


def test_a_plain_client_carries_on_through_a_kill_a_freeze_and_a_handover(
    servers: Servers, start_proxy: StartProxy
) -> None:
    group = Group(servers, "--requirepass", AWKWARD_PASSWORD).start()
    proxy = start_proxy(group, AWKWARD_PASSWORD)
    # With no timeout, only HAProxy can free this client from a frozen primary.
    client = redis.Redis("127.0.0.1", proxy.port, password=AWKWARD_PASSWORD, socket_timeout=None)
    with SteadyWriter(client, "orders") as writer:
        writer.await_progress()
        for fail, mend in ((Node.kill, Node.start), (Node.pause, Node.resume)):
            old = group.settle()
            fail(old)
            try:
                writer.await_progress()
            finally:
                mend(old)
            writer.await_progress()

        old = group.settle()
        assert old.call("FAILOVER") == "OK"
        wait_until(lambda: group.primary() is not old, "the handover")
        writer.await_progress()
    group.assert_same_data()


def test_it_reaches_each_of_five_members_and_drops_a_subscriber_to_the_last_primary(
    servers: Servers, start_proxy: StartProxy
) -> None:
    group = Group(servers, size=5).start()
    proxy = start_proxy(group, "")
    for successor in group.replicas():
        proxy.await_route_to(group.settle())
        with proxy.connect() as subscriber:
            subscriber.call("SUBSCRIBE", "news")
            assert successor.call("REPLICAOF", "NO", "ONE") == "OK"
            with pytest.raises(ConnectionError):
                subscriber.read()
        proxy.await_route_to(successor)


def test_the_log_names_a_wrong_or_missing_password(
    servers: Servers, start_proxy: StartProxy
) -> None:
    group = Group(servers, "--requirepass", "right").start()
    wrong, missing, right = (start_proxy(group, password) for password in ("wrong", None, "right"))
    for proxy, reason in ((wrong, "WEIR_PASSWORD was refused"), (missing, "needs WEIR_PASSWORD")):
        wait_until(lambda log=proxy.log: "no server" in log.read_text(), proxy.log.read_text)
        assert reason in proxy.log.read_text()

    right.await_route_to(group.primary())
    with Connection.open("127.0.0.1", right.port) as stranger:
        assert is_error(stranger.call("GET", "k"), "NOAUTH")
