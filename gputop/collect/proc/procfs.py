"""Reads single files of /proc. psutil reads several for each question, which is too slow for every job and round."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from functools import cache
from typing import Literal

from msgspec import Struct

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
CHUNK_BYTES = 16384
DEEPEST_LINEAGE = 64
FORKED_WITHOUT_EXEC = 0x40
INITIAL_PID_NAMESPACE = "pid:[4026531836]"
THREAD_STATES: dict[bytes, Literal["running", "disk", "stopped"]] = {
    b"R": "running", b"D": "disk", b"T": "stopped", b"t": "stopped",
}  # fmt: skip


class Stat(Struct, frozen=True):
    """The fields of /proc/PID/stat. `reaped_ticks` is the CPU time of its children that have ended."""

    comm: str
    letter: bytes
    parent_pid: int
    cpu_ticks: int
    reaped_ticks: int
    threads: int
    start_ticks: int
    mapped_bytes: int
    resident_bytes: int
    group: int
    session: int
    flags: int

    @property
    def thread_state(self) -> Literal["running", "sleeping", "disk", "stopped"]:
        return THREAD_STATES.get(self.letter, "sleeping")

    @property
    def is_stopped(self) -> bool:
        return self.thread_state == "stopped"

    @property
    def is_fork(self) -> bool:
        """Whether it still runs the program from which it was forked."""
        return bool(self.flags & FORKED_WITHOUT_EXEC)

    @property
    def has_ended(self) -> bool:
        """Whether it is a zombie. A process whose main thread alone has ended has that letter too."""
        return self.letter in b"ZX" and self.threads <= 1

    def cpu_ticks_since(self, earlier: "Stat | None") -> int:
        """The CPU time since an earlier reading, or all of it if that was of another process."""
        return self.cpu_ticks - (earlier.cpu_ticks if earlier and earlier.start_ticks == self.start_ticks else 0)

    @property
    def start_time(self) -> datetime:
        return datetime.fromtimestamp(boot_time() + self.start_ticks / TICKS_PER_SECOND, timezone.utc)

    @property
    def age_seconds(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.start_ticks / TICKS_PER_SECOND


def read(pid: int, name: str) -> bytes | None:
    """Reads any file of a process but its maps. Returns None if the process is gone or closed to us."""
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


def stat(pid: int, thread: int | None = None) -> Stat | None:
    content = read(pid, f"task/{thread}/stat" if thread else "stat") or b""
    # The name may hold anything, brackets and spaces too.
    start, _, rest = content.rpartition(b") ")
    cells = rest.split(b" ", 22)
    if len(cells) < 22:
        return None
    return Stat(
        start.partition(b"(")[2].decode(errors="replace"),
        cells[0],
        int(cells[1]),
        int(cells[11]) + int(cells[12]),
        int(cells[13]) + int(cells[14]),
        int(cells[17]),
        int(cells[19]),
        int(cells[20]),
        int(cells[21]) * PAGE_BYTES,
        int(cells[2]),
        int(cells[3]),
        int(cells[6]),
    )


def stat_fields(pid: int) -> list[bytes]:
    """All fields of /proc/PID/stat that follow the name, for the rare ones that `Stat` lacks."""
    return (read(pid, "stat") or b"").rpartition(b") ")[2].split()


def has_foreign_group(pid: int) -> bool:
    """Whether its process group is neither its own nor its parent's. A worker's then is that of an earlier parent."""
    own = stat(pid)
    parent = own and stat(own.parent_pid)
    return bool(own and parent and own.group not in (pid, parent.group))


def number(content: bytes | None, key: bytes, base: int = 10) -> int | None:
    """The number after a key, in a file with lines of `key: value` such as status or io."""
    value = (content or b"").partition(b"\n%s:" % key)[2][:40].split(maxsplit=1)
    return int(value[0], base) if value else None


def allocated_bytes(pid: int) -> int | None:
    """Its resident memory, less mapped files and shared memory."""
    pages = (read(pid, "statm") or b"").split()
    return (int(pages[1]) - int(pages[2])) * PAGE_BYTES if len(pages) > 2 and int(pages[0]) else None


def signals(pid: int, mask_name: bytes) -> set[int]:
    """The signals in one of the masks of /proc/PID/status."""
    mask = number(read(pid, "status"), mask_name, base=16) or 0
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def pending_signals(pid: int) -> set[int]:
    """The signals that were sent to the process, and that it blocks."""
    return signals(pid, b"ShdPnd")


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def is_gone(pid: int) -> bool:
    """Whether no process has this pid. /proc cannot tell, since it may hide the processes of other users."""
    try:
        os.getpgid(pid)
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


def real_uid(pid: int) -> int | None:
    """The owner of a process. It is None for a thread's id too, for which /proc answers as well."""
    status = read(pid, "status")
    return number(status, b"Uid") if number(status, b"Tgid") == pid else None


def process_of_thread(pid: int) -> int:
    """The pid that a thread's id belongs to. top and htop can show such ids as if they were pids."""
    return number(read(pid, "status"), b"Tgid") or pid


def arguments(pid: int) -> list[str]:
    raw = (read(pid, "cmdline") or b"").rstrip(b"\0")
    return raw.decode(errors="replace").split("\0") if raw else []


def environment(pid: int) -> bytes | None:
    """The variables that it started with, each ending in a NUL. None if they are closed to us, or overwritten.

    A process that sets its title writes it over its arguments and its variables, and pads it with NULs or spaces.
    """
    raw = read(pid, "environ")
    is_intact = not raw or (raw.endswith(b"\0") and b"=" in raw.partition(b"\0")[0] and b"\0\0" not in raw)
    return raw if is_intact else None


def thread_ids(pid: int) -> list[int]:
    with suppress(OSError):
        return [int(thread) for thread in os.listdir(f"/proc/{pid}/task")]
    return []


def thread_names(pid: int) -> set[str]:
    names = (read(pid, f"task/{thread}/comm") for thread in thread_ids(pid))
    return {name.decode(errors="replace").rstrip("\n") for name in names if name}


def run_and_wait_seconds(pid: int, thread: int) -> tuple[float, float] | None:
    """How long a thread has had a core, and how long it has been ready and waited for one."""
    nanoseconds = (read(pid, f"task/{thread}/schedstat") or b"").split()
    return (int(nanoseconds[0]) / 1e9, int(nanoseconds[1]) / 1e9) if nanoseconds else None


@cache
def has_schedstat() -> bool:
    """Whether the scheduler's times can be read. Some kernels and sandboxes lack the file, or fill it with zeros."""
    return any((read(os.getpid(), "schedstat") or b"").strip(b"0 \n"))


def lineage(pid: int) -> Iterator[int]:
    """Yields the pid of the process, of its parent, and so on."""
    for _ in range(DEEPEST_LINEAGE):
        if (found := stat(pid)) is None:
            return
        yield pid
        pid = found.parent_pid


def open_files(pid: int) -> Iterator[tuple[int, str]]:
    """Each descriptor, with what it leads to. psutil leaves out devices, sockets and deleted files."""
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in descriptors:
            with suppress(OSError):
                yield int(descriptor.name), os.readlink(descriptor)


def is_write_only(pid: int, descriptor: int) -> bool:
    return bool((number(read(pid, f"fdinfo/{descriptor}"), b"flags", base=8) or 0) & os.O_WRONLY)


def gpu_descriptors(pid: int) -> Iterator[int]:
    return (descriptor for descriptor, path in open_files(pid) if path.startswith(("/dev/nvidia", "/dev/dxg")))


def holds_gpu_file(pid: int) -> bool:
    return next(gpu_descriptors(pid), None) is not None


@cache
def in_container() -> bool:
    """Whether we are in a pid namespace, where the driver's pids may mean other processes."""
    try:
        return os.readlink("/proc/self/ns/pid") != INITIAL_PID_NAMESPACE
    except OSError:
        return True


@cache
def boot_time() -> int:
    """The Unix time of the boot. It is read once: it follows the clock, and a process must keep its start time."""
    with open("/proc/stat", "rb") as file:
        return int(file.read().partition(b"btime")[2].split(maxsplit=1)[0])


def host_name() -> str:
    return os.fsencode(os.uname().nodename).decode(errors="replace")
