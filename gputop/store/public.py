"""A snapshot as an ordinary user would see it, for a store that everyone may read."""

from dataclasses import replace

from gputop.model import Process, Snapshot, Software


def public(snapshot: Snapshot) -> Snapshot:
    """Without what /proc shows only to a process's owner: its environment, libraries, open files and storage traffic.

    The rules run afterwards, so no finding quotes those either.
    """
    gpus = (replace(gpu, processes=gpu.processes and tuple(map(_public, gpu.processes))) for gpu in snapshot.gpus)
    return replace(snapshot, gpus=tuple(gpus), bystanders=())


def _public(process: Process) -> Process:
    host = process.host and replace(process.host, read_bytes_per_second=None, written_bytes_per_second=None)
    is_closed = process.software is None or process.software.settings is None
    framework = process.framework if is_closed else None  # then it came from the names of its threads
    software = process.software and Software(frameworks=(framework,) if framework else ())
    return replace(process, framework=framework, software=software, host=host, rank=None)
