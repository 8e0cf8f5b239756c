"""Signals, for the very process that was asked about."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from gputop.collect.mps import ask_daemon
from gputop.collect.proc import procfs
from gputop.model import Process

TERMINATE_SECONDS = 10


def send_signal(process: Process, number: signal.Signals) -> str | None:
    """Raises `OSError` if the process is gone or the system refuses. Returns a caveat, if there is one."""
    caveat = None
    if process.mps_role == "client":
        _signal(process, 0)  # else a client that is not ours to end would lose its GPU work all the same
        caveat = _leave_mps_server(process)
    _signal(process, number)
    return caveat


def _leave_mps_server(client: Process) -> str | None:
    """A client that dies with work in flight can hang the server and the other clients."""
    if client.mps_server_pid is not None:
        command = f"terminate_client {client.mps_server_pid} {client.pid}"
        if (ask_daemon(command, client.settings, TERMINATE_SECONDS) or "").strip() == "0":
            return None
    return "MPS did not release it first, so look after the other clients."


def _signal(process: Process, number: int) -> None:
    with _pinned(process.pid) as descriptor:
        stat = procfs.stat(process.pid)
        if stat is None or stat.start_time != process.start_time or not stat.mapped_bytes:
            raise ProcessLookupError
        if descriptor is None:
            os.kill(process.pid, number)
        else:
            signal.pidfd_send_signal(descriptor, number)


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
