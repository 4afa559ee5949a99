"""docker-compose.yml and the image, on a real engine, under a project name of the test's own."""

import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from docker_engine import base_image, compose_command, run, succeeds
from harness import Argument, Connection, Reply, ReservedPort, is_error, wait_until

# Whichever test runs first pays for the image.
pytestmark = [pytest.mark.xdist_group("containers"), pytest.mark.timeout(900)]

ROOT = Path(__file__).resolve().parents[2]
SERVICES = ("primary", "replica1", "replica2")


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
    def __init__(self, ports: dict[str, int]) -> None:
        self.project = f"weirtest{secrets.token_hex(4)}"
        self.ports = ports
        self.password = ""
        self._command = compose_command()
        self.base = base_image()

    def compose(self, *arguments: str) -> str:
        environment = {f"WEIR_{name.upper()}_PORT": str(port) for name, port in self.ports.items()}
        environment |= {"WEIR_BASE_IMAGE": self.base, "WEIR_PASSWORD": self.password}
        project = ("--file", ROOT / "docker-compose.yml", "--project-name", self.project)
        return run(*self._command, *project, *arguments, environment=environment)

    def up(self) -> None:
        self.compose("up", "--detach")
        for service in SERVICES:
            wait_until_healthy(self.container(service))

    def container(self, service: str) -> str:
        return self.compose("ps", "--quiet", service)

    def call(self, service: str, *command: Argument) -> Reply:
        with Connection.open("127.0.0.1", self.ports[service]) as connection:
            if self.password:
                assert connection.call("AUTH", self.password) == "OK"
            return connection.call(*command)

    def assert_replicates(self, key: str) -> None:
        entry = [self.call("primary", "XADD", key, "*", "f", "v"), [b"f", b"v"]]
        wait_until(
            lambda: all(self.call(name, "XRANGE", key, "-", "+") == [entry] for name in SERVICES),
            lambda: f"the entry to reach the replicas:\n{self.compose('logs', '--tail', '20')}",
            timeout=90,
        )


@pytest.fixture(scope="module")
def cluster() -> Iterator[Cluster]:
    reserved = {service: ReservedPort() for service in SERVICES}
    try:
        started = Cluster({service: port.number for service, port in reserved.items()})
        earlier_stages = leftover_build_stages()
        try:
            started.up()
            yield started
        finally:
            started.compose("down", "--volumes", "--rmi", "local", "--timeout", "5")
            for image in leftover_build_stages() - earlier_stages:
                run("docker", "rmi", image)
    finally:
        for port in reserved.values():
            port.release()


def test_writes_reach_both_replicas_which_refuse_their_own(cluster: Cluster) -> None:
    cluster.assert_replicates("first")
    for replica in SERVICES[1:]:
        assert is_error(cluster.call(replica, "SET", "k", "v"), "READONLY")


def test_ports_are_published_on_loopback_only(cluster: Cluster) -> None:
    for service, port in cluster.ports.items():
        published = inspect(cluster.container(service))["NetworkSettings"]["Ports"]
        assert published == {"6379/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(port)}]}


def test_the_server_is_not_root_and_the_image_has_no_compiler(cluster: Cluster) -> None:
    container = cluster.container("primary")
    status = run("docker", "exec", container, "cat", "/proc/1/status").splitlines()
    assert "Name:\tweir-server" in status
    assert "Uid:\t10001\t10001\t10001\t10001" in status
    assert not succeeds("docker", "exec", container, "sh", "-c", "command -v cc")


def test_replicas_find_a_primary_that_returns_at_another_address(cluster: Cluster) -> None:
    network = f"{cluster.project}_default"
    primary = cluster.container("primary")

    def address() -> str:
        return inspect(primary)["NetworkSettings"]["Networks"][network]["IPAddress"]

    before = address()
    run("docker", "stop", primary)
    assert inspect(primary)["State"]["ExitCode"] == 0
    # The engine hands out the lowest free address, so this takes the primary's.
    tenant = run("docker", "run", "--detach", "--network", network, cluster.base, "sleep", "900")
    try:
        run("docker", "start", primary)
        wait_until_healthy(primary)
        assert address() != before
        cluster.assert_replicates("after the move")
    finally:
        run("docker", "rm", "--force", tenant)


def test_an_acknowledged_write_outlives_a_killed_container(cluster: Cluster) -> None:
    primary = cluster.container("primary")
    assert cluster.call("primary", "SET", "acknowledged", "yes") == "OK"
    run("docker", "kill", primary)
    run("docker", "start", primary)
    wait_until_healthy(primary)
    assert cluster.call("primary", "GET", "acknowledged") == b"yes"
    cluster.assert_replicates("after the kill")


def test_data_outlives_the_containers_and_a_password_covers_them_all(cluster: Cluster) -> None:
    assert cluster.call("primary", "SET", "kept", "yes") == "OK"
    cluster.compose("down")
    cluster.password = "two words"
    cluster.up()

    cluster.assert_replicates("with a password")
    for service, port in cluster.ports.items():
        assert cluster.call(service, "GET", "kept") == b"yes"
        with Connection.open("127.0.0.1", port) as stranger:
            assert is_error(stranger.call("GET", "kept"), "NOAUTH")


def test_the_image_alone_serves_no_outside_client_without_a_password(cluster: Cluster) -> None:
    image = inspect(cluster.container("primary"))["Image"]
    container = run("docker", "run", "--detach", "--publish", "127.0.0.1::6379", image)
    try:
        wait_until_healthy(container)
        (published,) = inspect(container)["NetworkSettings"]["Ports"]["6379/tcp"]
        with Connection.open("127.0.0.1", int(published["HostPort"])) as client:
            assert is_error(client.read(), "DENIED")
    finally:
        run("docker", "rm", "--force", "--volumes", container)
