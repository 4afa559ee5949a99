"""The rules of docs/queues.md for one stream, by brute force. test_queue_model.py drives it."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field, replace

Id = tuple[int, int]
Fields = list[bytes]

FATAL = 2**63 - 1
BYTES_PER_ID = 16


def spell(entry_id: Id) -> bytes:
    return b"%d-%d" % entry_id


def parse(text: bytes) -> Id:
    ms, sequence = text.split(b"-")
    return int(ms), int(sequence)


@dataclass
class Policy:
    ack_timeout: int = 0
    backoff_factor: float = 0
    backoff_max: int = 0
    max_deliveries: int = 0
    dead_letter: bytes | None = None
    consumer_timeout: int = 0

    def is_set(self) -> bool:
        return self != Policy()

    def timeout(self, delivery: int) -> int:
        if not self.backoff_max:
            return self.ack_timeout
        grown = self.ack_timeout * self.backoff_factor ** min(max(delivery - 1, 0), 100)
        return min(int(grown + 0.5), self.backoff_max)


@dataclass
class Pending:
    owner: bytes | None  # None once it is released.
    since: int
    deliveries: int
    # Why it is as it is, which only the count of rules reached uses.
    cause: str = "timeout"
    extended_from: int | None = None
    # What the letter shows, if XNACK FATAL can write one at once.
    deliveries_before_fatal: int = 0


@dataclass
class Group:
    policy: Policy = field(default_factory=Policy)
    cursor: Id = (0, 0)
    pending: dict[Id, Pending] = field(default_factory=dict)
    seen: dict[bytes, int] = field(default_factory=dict)

    def due_time(self, held: Pending) -> int | None:
        if held.owner is None:
            return 0 if self.policy.is_set() else None
        if not self.policy.ack_timeout:
            return None
        return held.since + self.policy.timeout(held.deliveries)

    def is_spent(self, held: Pending) -> bool:
        return held.deliveries >= (self.policy.max_deliveries or FATAL)

    def due(self, now: int, *, spent: bool) -> list[Id]:
        return [
            entry_id
            for entry_id, held in sorted(self.pending.items())
            if self.is_spent(held) == spent
            and (time := self.due_time(held)) is not None
            and time <= now
        ]

    def remove_consumer(self, name: bytes, cause: str | None, live: Container[Id]) -> int:
        """Its entries are released for that cause, or with none are dropped."""
        owned = [entry_id for entry_id, held in self.pending.items() if held.owner == name]
        for entry_id in owned:
            if cause and entry_id in live:
                self.pending[entry_id] = Pending(None, 0, self.pending[entry_id].deliveries, cause)
            else:
                del self.pending[entry_id]
        self.seen.pop(name, None)
        return len(owned)


@dataclass
class Queue:
    key: bytes
    groups: dict[bytes, Group]
    entries: dict[Id, Fields] = field(default_factory=dict)
    last_id: Id = (0, 0)
    # By ticket, in the order in which they were made.
    schedules: dict[bytes, tuple[int, Fields]] = field(default_factory=dict)
    retention: int = 0
    max_bytes: int = 0
    acked: bool = False
    dead_letters: list[Fields] = field(default_factory=list)
    target_is_usable: bool = True
    reached: Counter[str] = field(default_factory=Counter)

    def append(self, now: int, fields: Fields) -> Id:
        self.last_id = max((now, 0), (self.last_id[0], self.last_id[1] + 1))
        self.entries[self.last_id] = fields
        return self.last_id

    def waiting(self) -> list[tuple[bytes, int, Fields]]:
        return sorted(
            ((ticket, *rest) for ticket, rest in self.schedules.items()), key=lambda each: each[1]
        )

    def deadlines(self) -> list[int]:
        times = [due for due, _ in self.schedules.values()]
        for group in self.groups.values():
            times += filter(None, map(group.due_time, group.pending.values()))
            if timeout := group.policy.consumer_timeout:
                times += (seen + timeout for seen in group.seen.values())
        if self.retention:
            times += (ms + self.retention + 1 for ms, _ in self.entries)
        return times

    def run_timers(self, now: int) -> None:
        fired = [each for each in self.waiting() if each[1] <= now]
        for ticket, _, fields in fired:
            del self.schedules[ticket]
            self.append(now, fields)
            self.reached["a schedule fires"] += 1
        if len({due for _, due, _ in fired}) < len(fired):
            self.reached["schedules that are due together keep their order"] += 1
        for name, group in self.groups.items():
            timeout = group.policy.consumer_timeout
            for consumer, seen in list(group.seen.items()):
                if timeout and now - seen >= timeout:
                    group.remove_consumer(consumer, "its consumer's timeout", self.entries)
            if group.policy.dead_letter:
                for entry_id in group.due(now, spent=True):
                    self._bury(name, entry_id)

    def _bury(self, name: bytes, entry_id: Id) -> None:
        if entry_id not in self.entries:
            del self.groups[name].pending[entry_id]
            return
        if not self.target_is_usable:
            self.reached["an unusable target leaves the entry pending"] += 1
            return
        held = self.groups[name].pending.pop(entry_id)
        self.dead_letters.append(
            [
                *self.entries[entry_id],
                *(b"_stream", self.key, b"_group", name),
                *(
                    b"_id",
                    spell(entry_id),
                    b"_deliveries",
                    b"%d" % (held.deliveries_before_fatal or held.deliveries),
                ),
            ]
        )
        self.reached[f"dead-lettered after {held.cause}"] += 1

    def deliver(self, group: Group, consumer: bytes, entry_id: Id, now: int) -> None:
        held = group.pending.get(entry_id)
        if held:
            self.reached[f"redelivered after {held.cause}"] += 1
            if held.owner and group.policy.backoff_max:
                uncapped = replace(group.policy, backoff_max=FATAL).timeout(held.deliveries)
                self.reached["backoff stops at its maximum"] += now - held.since < uncapped
        else:
            group.cursor = entry_id
        group.pending[entry_id] = Pending(consumer, now, held.deliveries + 1 if held else 1)

    def note_what_is_held_back(self, group: Group, now: int) -> None:
        """For a read that had room for more."""
        policy = group.policy
        for held in group.pending.values():
            if held.owner is None or not policy.ack_timeout or group.is_spent(held):
                continue
            timeout = policy.timeout(held.deliveries)
            idle = now - held.since
            if idle == timeout - 1:
                self.reached["not redelivered a millisecond early"] += 1
            if policy.ack_timeout <= idle < timeout:
                self.reached["backoff holds an entry back"] += 1
            if held.extended_from and idle < timeout <= now - held.extended_from:
                self.reached["JUSTID holds an entry back"] += 1

    def size(self) -> int:
        return sum(BYTES_PER_ID + sum(map(len, fields)) for fields in self.entries.values())

    def trimmable(self, now: int) -> dict[Id, str]:
        """The oldest entries that retention takes, each with its reason."""
        taken = {}
        excess = self.size() - self.max_bytes if self.max_bytes else 0
        for entry_id, fields in self.entries.items():
            is_old = self.retention and now - entry_id[0] > self.retention
            if not is_old and excess <= 0:
                break
            if self.acked and any(
                entry_id > group.cursor or entry_id in group.pending
                for group in self.groups.values()
            ):
                self.reached["ACKED keeps an entry"] += 1
                break
            taken[entry_id] = "age" if is_old else "size"
            excess -= BYTES_PER_ID + sum(map(len, fields))
        return taken
