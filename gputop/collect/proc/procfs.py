"""Single files of /proc. psutil reads several for each question, which is too slow for every job and tick."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from functools import cache
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
CHUNK_BYTES = 16384
DEEPEST_LINEAGE = 64
INITIAL_PID_NAMESPACE = "pid:[4026531836]"


class Stat(NamedTuple):
    comm: str
    is_stopped: bool
    parent_pid: int
    cpu_ticks: int
    threads: int
    start_ticks: int
    mapped_bytes: int
    resident_bytes: int

    @property
    def start_time(self) -> datetime:
        return datetime.fromtimestamp(_boot_time() + self.start_ticks / TICKS_PER_SECOND, timezone.utc)

    @property
    def age_seconds(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.start_ticks / TICKS_PER_SECOND


def read(pid: int, name: str) -> bytes | None:
    """A file that comes in one piece, as all but the maps do. None if the process is gone or closed to us."""
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)  # `open` would double the system calls
        try:
            parts = [os.read(descriptor, CHUNK_BYTES)]
            while len(parts[-1]) == CHUNK_BYTES:
                parts.append(os.read(descriptor, CHUNK_BYTES))
            return b"".join(parts)
        finally:
            os.close(descriptor)
    except OSError:
        return None


def stat(pid: int) -> Stat | None:
    # The name may hold anything, brackets and spaces too.
    start, _, rest = (read(pid, "stat") or b"").rpartition(b") ")
    cells = rest.split(b" ", 22)
    if len(cells) < 22:
        return None
    return Stat(
        start.partition(b"(")[2].decode(errors="replace"),
        cells[0] in b"Tt",
        int(cells[1]),
        int(cells[11]) + int(cells[12]),
        int(cells[17]),
        int(cells[19]),
        int(cells[20]),
        int(cells[21]) * PAGE_BYTES,
    )


def real_uid(pid: int) -> int | None:
    """None also if the number is only a thread's, for which /proc answers as well."""
    status = read(pid, "status") or b""
    if b"\nTgid:\t%d\n" % pid not in status:
        return None
    return int(status.partition(b"\nUid:")[2].split(maxsplit=1)[0])


def process_of_thread(pid: int) -> int:
    """top and htop can show the ids of threads as if they were pids."""
    return int((read(pid, "status") or b"").partition(b"\nTgid:")[2].partition(b"\n")[0] or pid)


def arguments(pid: int) -> list[str]:
    raw = (read(pid, "cmdline") or b"").rstrip(b"\0")
    return raw.decode(errors="replace").split("\0") if raw else []


def thread_names(pid: int) -> set[str]:
    with suppress(OSError):
        names = (read(pid, f"task/{thread}/comm") for thread in os.listdir(f"/proc/{pid}/task"))
        return {name.decode(errors="replace").rstrip("\n") for name in names if name}
    return set()


def lineage(pid: int) -> Iterator[int]:
    """The process, its parent, and so on."""
    for _ in range(DEEPEST_LINEAGE):
        if (found := stat(pid)) is None:
            return
        yield pid
        pid = found.parent_pid


def gpu_descriptors(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{descriptor}").startswith(("/dev/nvidia", "/dev/dxg")):
                    yield int(descriptor)


def holds_gpu_file(pid: int) -> bool:
    return next(gpu_descriptors(pid), None) is not None


@cache
def in_container() -> bool:
    """Whether the driver's pids may mean other processes here."""
    try:
        return os.readlink("/proc/self/ns/pid") != INITIAL_PID_NAMESPACE
    except OSError:
        return True


@cache
def _boot_time() -> int:
    """Read once: the kernel's figure follows the clock, and a process must keep its start time."""
    with open("/proc/stat", "rb") as file:
        return int(file.read().partition(b"btime")[2].split(maxsplit=1)[0])
