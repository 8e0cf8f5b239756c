"""The record of who holds and who awaits GPUs: the names of abstract Unix sockets, which /proc/net/unix lists.

A name needs no file or permission, survives `exec`, and goes with the last process that has its socket open.
Anyone can make one up, so whatever does not fit the pattern is ignored.
"""

import re
from contextlib import suppress
from typing import Literal, NamedTuple, cast

PREFIX = "gputop/1"
LOCK = f"\0{PREFIX}/lock"
UUID = r"[\w-]{1,44}"
# A socket that listens has flags, and that is how an entry is struck out while forks still have it open.
LINE = re.compile(
    rf"^\w+: \w+ \w+ 0+ \w+ \w+ +\d+ @{PREFIX}/([cw])/({UUID})"
    r"/(\d{1,7})/(\d{1,10})/(\d{1,4})/(\d{1,8})/(\d{1,13})$",
    re.MULTILINE | re.ASCII,
)
LAST_ARRIVAL_MS = 10**13 - 1
CLAIM: Literal["c"] = "c"
WAIT: Literal["w"] = "w"


class Entry(NamedTuple):
    """A claim on one GPU or MIG device, or a waiter's interest in it. With `mib` 0, the whole is meant."""

    kind: Literal["c", "w"]
    uuid: str
    pid: int
    uid: int
    gpu_count: int
    mib: int
    arrival_ms: int

    @property
    def socket_name(self) -> str:
        return "/".join([f"\0{PREFIX}", *map(str, self)])


def read_ledger() -> list[Entry]:
    """In the order of arrival."""
    with suppress(OSError), open("/proc/net/unix", "rb") as file:
        return parse_ledger(file.read().decode("latin-1"))
    return []


def parse_ledger(sockets: str) -> list[Entry]:
    lines = LINE.findall(sockets) if PREFIX in sockets else []
    entries = {Entry(cast('Literal["c", "w"]', kind), uuid, *map(int, numbers)) for kind, uuid, *numbers in lines}
    return sorted((entry for entry in entries if entry.gpu_count), key=lambda e: (e.arrival_ms, e.pid, e.uuid))
