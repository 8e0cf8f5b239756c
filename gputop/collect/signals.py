"""Signals, for the very processes that were asked about."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime

from gputop.collect.mps import ask_daemon
from gputop.collect.proc import procfs
from gputop.collect.proc.launchers import is_never_part_of_a_job
from gputop.collect.proc.tree import ProcessTree
from gputop.model import Process, ProcessKey, SignalOrder

TERMINATE_SECONDS = 10


def send_signal(order: SignalOrder) -> str | None:
    """Raises `OSError` if all are gone, or the system refuses one: then none is signalled. May return a caveat."""
    if not (living := [process for process in order.processes if _is_still(*process.key)]):
        raise ProcessLookupError
    launcher, workers = _rest_of_job(living, order.launcher_pid) if order.whole_job else ([], [])
    # The launcher is first, or it would take a rank's end for a fault and start it again.
    targets = [*launcher, *(process.key for process in living), *workers]
    _signal_all(targets, 0)
    clients = [process for process in living if process.mps_role == "client" and order.release_mps]
    released = [_leave_mps_server(client) for client in clients]
    _signal_all(targets, order.number)
    if order.then_continue:
        _signal_all(targets, signal.SIGCONT)
    return None if all(released) else "MPS did not release it first, so look after the other clients."


def _rest_of_job(living: Sequence[Process], launcher_pid: int | None) -> tuple[list[ProcessKey], list[ProcessKey]]:
    """Its launcher and its workers as they are now, since their pids may have passed to others."""
    tree, ranks = ProcessTree({}), {process.pid for process in living}
    is_ancestor = any(ancestor == launcher_pid for pid in ranks for ancestor in procfs.lineage(pid))
    launcher = [launcher_pid] if launcher_pid and is_ancestor and launcher_pid not in ranks else []
    workers = [worker for pid in ranks for worker in tree.descendants(pid, without={*ranks, os.getpid()})]

    def keys(pids: list[int]) -> list[ProcessKey]:
        members = (pid for pid in pids if pid in tree.stats and not is_never_part_of_a_job(pid))
        return [(pid, tree.stats[pid].start_time) for pid in members]

    return keys(launcher), keys(workers)


def _leave_mps_server(client: Process) -> bool:
    """A client that dies with work in flight can hang the server and the other clients."""
    if client.mps_server_pid is None:
        return False
    command = f"terminate_client {client.mps_server_pid} {client.pid}"
    return (ask_daemon(command, client.settings, TERMINATE_SECONDS) or "").strip() == "0"


def _signal_all(targets: Sequence[ProcessKey], number: int) -> None:
    for pid, start_time in targets:
        with _pinned(pid) as descriptor, suppress(ProcessLookupError):
            if not _is_still(pid, start_time):
                continue
            if descriptor is None:
                os.kill(pid, number)
            else:
                signal.pidfd_send_signal(descriptor, number)


def _is_still(pid: int, start_time: datetime | None) -> bool:
    stat = procfs.stat(pid)
    return stat is not None and stat.start_time == start_time and not stat.has_ended


@contextmanager
def _pinned(pid: int) -> Iterator[int | None]:
    """A descriptor keeps to its process if the pid is used again. Linux has them from 5.3."""
    try:
        descriptor = os.pidfd_open(pid)
    except (AttributeError, OSError):
        descriptor = None
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)
