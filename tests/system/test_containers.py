"""docker-compose.yml and its images, on a real engine, under a project name of the test's own."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from docker_engine import base_image, compose_command, run, succeeds
from harness import Argument, Connection, Reply, ReservedPort, as_dict, is_error, wait_until
from steady_writer import SteadyWriter

# Whichever test runs first pays for the images.
pytestmark = [pytest.mark.xdist_group("containers"), pytest.mark.timeout(900)]

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"
MEMBERS = ("weir1", "weir2", "weir3")
SENTINELS = ("sentinel1", "sentinel2", "sentinel3")
# The variable that chooses each published port.
PORT_VARIABLES = {
    ("haproxy", 6379): "WEIR_PORT",
    **{(name, 6379): f"WEIR_MEMBER{name[-1]}_PORT" for name in MEMBERS},
    **{(name, 26379): f"WEIR_SENTINEL{name[-1]}_PORT" for name in MEMBERS},
}


def inspect(container: str) -> dict[str, Any]:
    (details,) = json.loads(run("docker", "inspect", container))
    return details


def wait_until_healthy(container: str) -> None:
    wait_until(
        lambda: inspect(container)["State"]["Health"]["Status"] == "healthy",
        lambda: f"health: {inspect(container)['State']}\n{run('docker', 'logs', container)}",
        timeout=90,
    )


def leftover_build_stages() -> set[str]:
    filters = ("--filter", "label=weir.stage=build", "--filter", "dangling=true")
    return set(run("docker", "images", "--quiet", *filters).split())


class Cluster:
    def __init__(self, ports: dict[tuple[str, int], int]) -> None:
        self.project = f"weirtest{secrets.token_hex(4)}"
        self.network = f"{self.project}_default"
        self.ports = ports
        self.password = ""
        self.detector = ""
        self.containers: dict[str, str] = {}
        self._command = compose_command()
        self.base = base_image()

    def compose(self, *arguments: str) -> str:
        environment = {PORT_VARIABLES[place]: str(port) for place, port in self.ports.items()}
        environment |= {
            "WEIR_BASE_IMAGE": self.base,
            "WEIR_PASSWORD": self.password,
            "WEIR_FAILOVER_DETECTOR": self.detector,
        }
        project = ("--file", ROOT / "docker-compose.yml", "--project-name", self.project)
        return run(*self._command, *project, *arguments, environment=environment)

    def up(self, *options: str) -> None:
        self.compose(*options, "up", "--detach")
        own = ("--filter", f"label=com.docker.compose.project={self.project}")
        lines = run(
            "docker", "ps", *own, "--format", '{{.Label "com.docker.compose.service"}} {{.ID}}'
        )
        self.containers = dict(line.split() for line in lines.splitlines())
        for container in self.containers.values():
            wait_until_healthy(container)

    def logs(self) -> str:
        return self.compose("--profile", "sentinel", "logs", "--tail", "25")

    def address(self, service: str) -> str:
        networks = inspect(self.containers[service])["NetworkSettings"]["Networks"]
        return networks[self.network]["IPAddress"]

    def call(self, service: str, *command: Argument, port: int = 6379) -> Reply:
        with Connection.open(HOST, self.ports[service, port]) as connection:
            if self.password:
                assert connection.call("AUTH", self.password) == "OK"
            return connection.call(*command)

    def replication(self, member: str) -> dict[str, str]:
        try:
            lines = self.call(member, "INFO", "replication").decode().splitlines()
        except ConnectionError:
            return {}
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def settle(self) -> str:
        """Waits until both of the others vote and are linked to one primary, which it returns."""

        def primary() -> str | None:
            states = {name: self.replication(name) for name in MEMBERS}
            followed = [
                state["master_host"]
                for state in states.values()
                if state.get("master_link_status") == "up" and state["group_standing"] == "voter"
            ]
            agreed = len(followed) == 2 and followed[0] == followed[1]
            return followed[0] if agreed and states[followed[0]].get("role") == "master" else None

        return wait_until(primary, lambda: f"the group to settle:\n{self.logs()}", timeout=60)

    def assert_same_streams(self, *keys: str) -> None:
        def same(key: str) -> bool:
            first, *others = (
                self.call(name, "XINFO", "STREAM", key, "FULL", "COUNT", 0) for name in MEMBERS
            )
            return not is_error(first) and others == [first, first]

        self.settle()
        wait_until(lambda: all(map(same, keys)), lambda: f"identical members:\n{self.logs()}")

    def ask_sentinel(self, name: str, *command: str) -> list[str]:
        client = ("redis-cli", "--no-auth-warning", "-p", 26379, "-a", self.password)
        return run("docker", "exec", self.containers[name], *client, "SENTINEL", *command).split(
            "\n"
        )


@pytest.fixture(scope="module")
def cluster() -> Iterator[Cluster]:
    reserved = {place: ReservedPort() for place in PORT_VARIABLES}
    try:
        started = Cluster({place: port.number for place, port in reserved.items()})
        earlier_stages = leftover_build_stages()
        try:
            started.up()
            yield started
        finally:
            removal = ("down", "--volumes", "--rmi", "local", "--timeout", "5")
            started.compose("--profile", "sentinel", *removal)
            for image in leftover_build_stages() - earlier_stages:
                run("docker", "rmi", image)
    finally:
        for port in reserved.values():
            port.release()


Fault = Callable[[Cluster, str], AbstractContextManager[None]]


@contextmanager
def killed(cluster: Cluster, member: str) -> Iterator[None]:
    run("docker", "kill", cluster.containers[member])
    try:
        yield
    finally:
        run("docker", "start", cluster.containers[member])


@contextmanager
def paused(cluster: Cluster, member: str) -> Iterator[None]:
    run("docker", "pause", cluster.containers[member])
    try:
        yield
    finally:
        run("docker", "unpause", cluster.containers[member])


@contextmanager
def moved(cluster: Cluster, member: str) -> Iterator[None]:
    """Off the network while the block runs, and then back at another address."""
    container, network, before = (
        cluster.containers[member],
        cluster.network,
        cluster.address(member),
    )
    run("docker", "network", "disconnect", network, container)
    try:
        yield
    finally:
        # The engine hands out the lowest free address, so this takes the member's.
        tenant = run("docker", "run", "--detach", "--network", network, cluster.base, "sleep", 900)
        try:
            run("docker", "network", "connect", "--alias", member, network, container)
        finally:
            run("docker", "rm", "--force", tenant)
    assert cluster.address(member) != before


@contextmanager
def load(cluster: Cluster, name: str) -> Iterator[list[SteadyWriter]]:
    """A plain client behind HAProxy and a Sentinel client, both on the host."""
    options = {
        "password": cluster.password or None,
        "socket_timeout": 1,
        "retry": Retry(NoBackoff(), 0),
    }
    addresses = [(HOST, cluster.ports[member, 26379]) for member in MEMBERS]
    sentinel = redis.Sentinel(addresses, sentinel_kwargs=options, **options)
    plain = redis.Redis(HOST, cluster.ports["haproxy", 6379], **options)
    keys = f"{name} by HAProxy", f"{name} by Sentinel"
    with (
        SteadyWriter(plain, keys[0]) as first,
        SteadyWriter(sentinel.master_for("weir"), keys[1]) as second,
    ):
        await_progress([first, second])
        yield [first, second]
    cluster.assert_same_streams(*keys)


def await_progress(writers: list[SteadyWriter]) -> None:
    for writer in writers:
        writer.await_progress()


def test_only_loopback_is_published(cluster: Cluster) -> None:
    published = {
        (service, int(port.removesuffix("/tcp"))): bindings
        for service, container in cluster.containers.items()
        for port, bindings in inspect(container)["NetworkSettings"]["Ports"].items()
    }
    assert published == {
        place: [{"HostIp": HOST, "HostPort": str(port)}] for place, port in cluster.ports.items()
    }


def test_the_sentinel_ports_announce_the_published_addresses(cluster: Cluster) -> None:
    primary = cluster.settle()

    def announced(member: str, subcommand: str) -> set[tuple[bytes, int]]:
        reply = cluster.call(member, "SENTINEL", *subcommand.split(), port=26379)
        return {(row["ip"], int(row["port"])) for row in map(as_dict, reply)}

    def published(port: int, members: set[str]) -> set[tuple[bytes, int]]:
        return {(HOST.encode(), cluster.ports[member, port]) for member in members}

    for member in MEMBERS:
        assert announced(member, "MASTERS") == published(6379, {primary})
        assert announced(member, "REPLICAS weir") == published(6379, {*MEMBERS} - {primary})
        assert announced(member, "SENTINELS weir") == published(26379, {*MEMBERS} - {member})


def test_the_server_is_not_root_and_the_image_has_no_compiler(cluster: Cluster) -> None:
    container = cluster.containers["weir1"]
    status = run("docker", "exec", container, "cat", "/proc/1/status").splitlines()
    assert "Name:\tweir-server" in status
    assert "Uid:\t10001\t10001\t10001\t10001" in status
    assert not succeeds("docker", "exec", container, "sh", "-c", "command -v cc")


@pytest.mark.parametrize("fault", [killed, paused, moved])
def test_clients_carry_on_and_nothing_is_lost(cluster: Cluster, fault: Fault) -> None:
    with load(cluster, fault.__name__) as writers:
        old = cluster.settle()
        with fault(cluster, old):
            await_progress(writers)
        cluster.settle()
        await_progress(writers)

        # Both kinds of client must also find the member that has come back.
        assert cluster.call(old, "REPLICAOF", "NO", "ONE") == "OK"
        wait_until(lambda: cluster.settle() == old, cluster.logs)
        await_progress(writers)


def test_data_outlives_the_containers_and_real_sentinels_drive_the_group_with_a_password(
    cluster: Cluster,
) -> None:
    assert cluster.call(cluster.settle(), "SET", "kept", "yes") == "OK"
    cluster.compose("stop")
    assert [inspect(cluster.containers[name])["State"]["ExitCode"] for name in MEMBERS] == [0] * 3
    cluster.password = 'two "words" $1'
    cluster.detector = "external"
    cluster.up("--profile", "sentinel")

    assert cluster.call("haproxy", "GET", "kept") == b"yes"
    for port in cluster.ports.values():
        with Connection.open(HOST, port) as stranger:
            assert is_error(stranger.call("INFO"), "NOAUTH")

    def watched(sentinel: str) -> tuple[str, str, str]:
        lines = cluster.ask_sentinel(sentinel, "MASTER", "weir")
        fields = dict(zip(lines[::2], lines[1::2], strict=False))
        return fields["ip"], fields["num-slaves"], fields["num-other-sentinels"]

    def sentinels_agree() -> bool:
        return all(watched(name) == (cluster.settle(), "2", "2") for name in SENTINELS)

    wait_until(sentinels_agree, cluster.logs, timeout=60)
    with load(cluster, "external") as writers:
        old = cluster.settle()
        assert cluster.call(old, "CONFIG", "GET", "failover-detector")[1] == b"external"
        with killed(cluster, old):
            await_progress(writers)
            wait_until(lambda: f"+switch-master weir {old} " in cluster.logs(), cluster.logs)
        wait_until(sentinels_agree, cluster.logs, timeout=60)
        await_progress(writers)


def test_the_image_alone_serves_no_outside_client_without_a_password(cluster: Cluster) -> None:
    image = inspect(cluster.containers["weir1"])["Image"]
    container = run("docker", "run", "--detach", "--publish", "127.0.0.1::6379", image)
    try:
        wait_until_healthy(container)
        (published,) = inspect(container)["NetworkSettings"]["Ports"]["6379/tcp"]
        with Connection.open(HOST, int(published["HostPort"])) as client:
            assert is_error(client.read(), "DENIED")
    finally:
        run("docker", "rm", "--force", "--volumes", container)
