"""The two ends of a replication link, for tests about the records that cross it."""

import socket
import uuid

from harness.node import HOST, Node
from harness.resp import PATIENCE_SECONDS, Argument, Connection, encode
from harness.servers import Servers

_EMPTY_RDB = b"REDIS0010\xff" + bytes(8)


class LogReader:
    """Follows a primary as a replica does.

    log = LogReader(primary)
    primary.call("GETSET", "k", "v")
    assert log.take() == ["SET k v"]
    """

    def __init__(self, primary: Node) -> None:
        self._primary = primary
        # A follower by SYNC never acknowledges, so a primary that stops would wait for it.
        assert primary.call("CONFIG", "SET", "shutdown-timeout", 0) == "OK"
        self._link = primary.connect()
        self._link.send("SYNC")
        self._link.read_bytes(int(self._link.read_line().lstrip(b"\n")[1:]))

    def take(self) -> list[str]:
        """The records since the last call, without PING and SELECT."""
        mark = uuid.uuid4().hex
        self._primary.call("PUBLISH", mark, "")
        records = []
        while mark.encode() not in (record := self._link.read()):
            if record[0].upper() not in (b"PING", b"SELECT"):
                records.append(b" ".join(record).decode(errors="backslashreplace"))
        return records


class ScriptedPrimary:
    """Starts `replica`, empty, and feeds it whatever records the test chooses."""

    def __init__(self, servers: Servers, *replica_flags: Argument) -> None:
        self._offset = 0
        with socket.create_server((HOST, 0)) as listener:
            listener.settimeout(PATIENCE_SECONDS)
            self.replica = servers.start("--replicaof", *listener.getsockname(), *replica_flags)
            accepted = listener.accept()[0]
        accepted.settimeout(PATIENCE_SECONDS)
        self._link = Connection(accepted)
        while (name := self._link.read()[0].upper()) != b"PSYNC":
            self._link.send_raw(b"+PONG\r\n" if name == b"PING" else b"+OK\r\n")
        self._link.send_raw(
            b"+FULLRESYNC %b 0\r\n$%d\r\n%b" % (b"a" * 40, len(_EMPTY_RDB), _EMPTY_RDB)
        )
        self.send("SELECT 0")

    def close(self) -> None:
        self._link.close()

    def send(self, *records: str) -> None:
        """Returns once the replica has acknowledged them. Raises ConnectionError if it hangs up."""
        data = b"".join(encode(*record.split()) for record in records)
        wanted = self._offset + len(data)
        data += encode("REPLCONF", "GETACK", "*")
        self._offset += len(data)
        self._link.send_raw(data)
        while self._acknowledged() < wanted:
            pass

    def _acknowledged(self) -> int:
        words = int(self._link.read_line().lstrip(b"\n")[1:])
        return int([self._link.read() for _ in range(words)][2])
