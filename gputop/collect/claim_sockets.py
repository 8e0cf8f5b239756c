"""Reads who holds and who awaits GPUs from the names of abstract Unix sockets, which /proc/net/unix lists.

A name needs no file or permission, survives `exec`, and goes with the last process that has its socket open. Anyone can
make one up, so whatever does not fit the pattern is ignored.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple, cast

PREFIX = "gputop/1"
LOCK = f"\0{PREFIX}/lock"
UUID = r"[\w-]{1,40}"
# A socket that listens has flags, and that is how an entry is struck out while forks still have it open.
LINE = (
    rf"(?am)^\w+: \w+ \w+ 0+ \w+ \w+ +\d+ @{PREFIX}/([cw])/({UUID})"
    r"/(\d{1,7})/(\d{1,6})/(\d{1,10})/(\d{1,4})/(\d{1,8})/(\d{1,13})$"
)
LAST_ARRIVAL_MS = 10**13 - 1
CLAIM: Literal["c"] = "c"
WAIT: Literal["w"] = "w"


class Entry(NamedTuple):
    """One socket's name: a claim on a GPU or MIG device, or a wait for it. With `mib` 0, all of it is meant."""

    kind: Literal["c", "w"]
    uuid: str
    pid: int
    pid_namespace: int
    uid: int
    gpu_count: int
    mib: int
    arrival_ms: int

    @property
    def local_pid(self) -> int | None:
        """Its pid, or None if it was made in a container that shares our network but not our pids."""
        return self.pid if self.pid_namespace == own_pid_namespace() else None

    @property
    def turn(self) -> tuple[int, int]:
        """The key by which the queue is ordered."""
        return self.arrival_ms, self.pid

    @property
    def mark(self) -> int:
        """The number that a claim's processes inherit as a resource limit, and are known by. A pid has 22 bits."""
        return 2**61 + (self.arrival_ms % 2**38 << 22) + self.pid

    @property
    def socket_name(self) -> str:
        return "/".join([f"\0{PREFIX}", *map(str, self)])


@cache
def own_pid_namespace() -> int:
    """The last digits of the number of our pid namespace. A socket's name has only 107 bytes."""
    with suppress(OSError):
        return os.stat("/proc/self/ns/pid").st_ino % 10**6
    return 0


def read_entries(times: int = 1, until_ms: int = LAST_ARRIVAL_MS) -> list[Entry]:
    """Returns all entries that any of so many readings shows, oldest first, without waiters later than `until_ms`."""
    return parse_entries("".join(_list_of_sockets() for _ in range(times)), until_ms)


def socket_inode(entry: Entry) -> str | None:
    before, found, _ = _list_of_sockets().partition(f" @{entry.socket_name[1:]}\n")
    return before.rpartition(" ")[2] if found else None


def _list_of_sockets() -> str:
    with suppress(OSError), open("/proc/net/unix", "rb") as file:
        return file.read().decode("latin-1")
    return ""


def uuids_by_waiter(entries: Iterable[Entry]) -> dict[Entry, list[str]]:
    """Maps each waiter, as an entry without a UUID, to the UUIDs that would suit it."""
    uuids: dict[tuple[int, ...], list[str]] = {}
    for entry in entries:
        if entry.kind == WAIT:
            uuids.setdefault(entry[2:], []).append(entry.uuid)
    return {Entry(WAIT, "", *waiter): suitable for waiter, suitable in uuids.items()}


def parse_entries(sockets: str, until_ms: int = LAST_ARRIVAL_MS) -> list[Entry]:
    found = re.findall(LINE, sockets) if PREFIX in sockets else []
    lines = {line for line in found if line[0] == CLAIM or int(line[-1]) <= until_ms}
    entries = {Entry(cast('Literal["c", "w"]', kind), uuid, *map(int, numbers)) for kind, uuid, *numbers in lines}
    return sorted((entry for entry in entries if entry.gpu_count), key=lambda e: (e.arrival_ms, e.pid, e.uuid))
