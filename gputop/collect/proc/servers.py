"""Finds the server of an engine or a worker. Such a process sets a title, which wipes its options and variables."""

from itertools import islice

from msgspec import Struct

from gputop.base import commands
from gputop.collect.proc import procfs
from gputop.collect.proc.launchers import SPAWNED, is_never_part_of_a_job
from gputop.model.programs import KERNEL, PROGRAMS, UNKNOWN, framework_named, framework_with_part

MOST_LEVELS = 4


class Server(Struct, frozen=True):
    """What is above an engine or a worker. If its server has ended, `pid` is the topmost engine, with no arguments."""

    framework: str
    pid: int | None
    arguments: list[str]


def server_of(own_pid: int, parent: int, arguments: list[str]) -> Server | None:
    """Returns None for a process that is no part of a server. A script that starts an engine counts as its server."""
    framework, engine = framework_with_part(commands.job_name(arguments)), None
    if not framework and SPAWNED not in arguments:
        return None
    for pid in islice(procfs.lineage(parent), MOST_LEVELS):
        above = procfs.arguments(pid)
        name, command = commands.job_name(above), " ".join(above)
        if (part := framework_with_part(name)) or SPAWNED in above:
            framework, engine = framework or part, pid
            continue
        if PROGRAMS.get(named := framework_named(name) or "", UNKNOWN).parts:
            return Server(named, pid, above)
        is_script = commands.is_python(command) and not (KERNEL.search(command) or is_never_part_of_a_job(pid))
        if framework and is_script and not procfs.has_foreign_group(engine or own_pid):  # or it only adopted it
            return Server(framework, pid, above)
        break
    return Server(framework, engine, []) if framework else None
