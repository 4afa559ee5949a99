"""Certificates, made with the openssl program, and nodes that use them."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.node import HOST, Node

_NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")


def openssl(*arguments: str | Path) -> None:
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path

    def flags(self, prefix: str = "--tls") -> list[str]:
        return [f"{prefix}-cert-file", str(self.certificate), f"{prefix}-key-file", str(self.key)]


class Authority:
    """`usual` names the loopback address, and serves for clients and servers alike.

    node = authority.secure(servers.create())
    node.start()
    node.call("PING")  # Over TLS, on the only port that it has.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.certificate = directory / "authority.pem"
        self._key = directory / "authority.key"
        openssl(
            *("req", "-x509", *_NEW_KEY, "-nodes", "-subj", f"/CN={directory.name}"),
            *("-addext", "keyUsage=keyCertSign", "-keyout", self._key, "-out", self.certificate),
        )
        self.usual = self.issue("usual")

    def issue(
        self, name: str, names: str = f"IP:{HOST}", *, days: int = 2, password: str = ""
    ) -> Identity:
        """With `days` 0 it has expired."""
        identity = Identity(self.directory / f"{name}.pem", self.directory / f"{name}.key")
        request = self.directory / f"{name}.request"
        openssl(
            *("req", *_NEW_KEY, "-subj", f"/CN={name}", "-addext", f"subjectAltName={names}"),
            *(("-passout", f"pass:{password}") if password else ("-nodes",)),
            *("-keyout", identity.key, "-out", request),
        )
        openssl(
            *("x509", "-req", "-in", request, "-copy_extensions", "copy", "-days", str(days)),
            *("-CA", self.certificate, "-CAkey", self._key, "-out", identity.certificate),
        )
        return identity

    def context(self, identity: Identity | None) -> ssl.SSLContext:
        """For a client that trusts this authority."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.certificate)
        if identity:
            context.load_cert_chain(identity.certificate, identity.key)
        return context

    def client_flags(self) -> list[str]:
        """For redis-cli and weirctl."""
        own = ["--cert", str(self.usual.certificate), "--key", str(self.usual.key)]
        return ["--cacert", str(self.certificate), *own]

    def secure(self, node: Node, identity: Identity | None = None) -> Node:
        """Makes a node that is not started yet use TLS for everything."""
        node.flags += ["--port", 0, "--tls-port", node.port, "--tls-replication", "yes"]
        node.flags += ["--tls-ca-cert-file", str(self.certificate)]
        node.flags += (identity or self.usual).flags()
        node.tls = self.context(self.usual)
        if identity:
            node.tls.check_hostname = False
            node.tls.verify_mode = ssl.CERT_NONE
        return node
