"""Entries of our own in the ledger, and the lock that makes choosing and claiming one step."""

import errno
import fcntl
import os
import socket
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from gputop.base.errors import NotEnoughGpus
from gputop.claims import keeper
from gputop.collect.ledger import LOCK, Entry
from gputop.collect.proc import procfs
from gputop.collect.proc.processes import user_name

OUT_OF_THE_WAY = 100  # scripts redirect the low descriptors, which would close ours
RETRY_SECONDS = 0.01


class LockIsTaken(NotEnoughGpus):
    """Another process has kept the lock for too long."""


class Hold:
    """Bare descriptors, so that no garbage collector ends a claim."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._owner = os.getpid()
        self._descriptors: list[int] = []
        try:
            for entry in entries:
                with socket.socket(socket.AF_UNIX) as name:
                    name.bind(entry.socket_name)
                    self._descriptors.append(_moved_up(name.fileno()))
        except OSError as error:
            self.release()
            raise NotEnoughGpus(f"the claim could not be recorded: {error}") from None

    def pass_on(self) -> None:
        """To the program that this process is about to become, and to all that it starts."""
        if (pipe := keeper.start(self._descriptors)) is not None:
            self._descriptors.append(_moved_up(pipe))
            os.close(pipe)
        for descriptor in self._descriptors:
            os.set_inheritable(descriptor, True)

    def release(self) -> None:
        while self._descriptors:
            with suppress(OSError), socket.socket(fileno=self._descriptors.pop()) as name:
                if os.getpid() == self._owner:
                    name.listen(0)  # strikes the entry out for forks that still have it


def _moved_up(descriptor: int) -> int:
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, OUT_OF_THE_WAY)
    except OSError:
        return os.dup(descriptor)


@contextmanager
def ledger_lock(timeout: float) -> Iterator[None]:
    """Only one socket can have the lock's name. Its holder may be suspended, so the wait is bounded."""
    deadline = time.monotonic() + timeout
    with socket.socket(socket.AF_UNIX) as lock:
        while True:
            try:
                lock.bind(LOCK)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise NotEnoughGpus(f"the lock on claims could not be taken: {error}") from None
            if time.monotonic() > deadline:
                raise LockIsTaken(f"waited {timeout:g} s for the lock on claims, which {_lock_holder()}")
            time.sleep(RETRY_SECONDS)
        lock.listen(socket.SOMAXCONN)  # so that the kernel can tell others who we are
        yield


def _lock_holder() -> str:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as question:
        question.setblocking(False)
        question.connect(LOCK)
        pid, uid, _ = struct.unpack("iII", question.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        stat = procfs.stat(pid)
        advice = f"; it is suspended, so continue it (kill -CONT {pid}) or end it" if stat and stat.is_stopped else ""
        return f"pid {pid} ({user_name(uid)}) holds{advice}"
    return f"another process holds; `ss -xap | grep {LOCK[1:]}` names it"
