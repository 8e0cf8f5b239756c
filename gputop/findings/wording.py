"""Phrases that several rules share."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from gputop.base.text import clip, clip_middle, listed, printable
from gputop.model import Claimant, Gpu, Job, Place, Process, Snapshot

T = TypeVar("T")

CODE_INDENT = "    "
SEE_ITS_OUTPUT = "The end of its output may show what it was doing."
ASK_DOCTOR = "`gputop doctor`, with no pid, tells what is known of the GPU, and what to do."
NO_LINE = "No line of its code can be named."
ASK_AGAIN = "Ask again in a minute."
NOTEBOOK_CELL = r"/ipykernel_\d+/\d+\.py$|^<ipython-input-"
# A step whose line asks or signals a process. Older stores hold the one with py-spy.
STEP_WITH_PID = r"(?m)^\S.*\n    (?:gputop why \d|py-spy |top |taskset |kill |ps -f |cat /proc/\d).*\n?"
STEP_TO_LOOK = r"(?m)^\S.*\n    gputop why \d.*\n?"
STEP_TO_WATCH = rf"(?m)^(?:{ASK_AGAIN}|.*`gputop why(?: --seconds \d+)?`.*)$\n?"


def who(process: Process | Claimant) -> str:
    """Names a process, as in 'train.py (pid 4370, ana)'."""
    if process.name is None:
        return f"pid {process.pid}" + (f" ({quoted(process.user)})" if process.user else "")
    user = f", {quoted(process.user)}" if process.user else ""
    alias = process.alias if isinstance(process, Process) else None
    return f"{clip(printable(alias or process.name), 40)} (pid {process.pid}{user})"


def who_all(processes: Sequence[Process]) -> str:
    """Names the ranks of one job, as in 'train.py (pids 4370 and 4371, ana)'."""
    lead = processes[0]
    if len(processes) == 1:
        return who(lead)
    pids = listed(p.pid for p in processes) if len(processes) < 4 else f"{lead.pid} and {len(processes) - 1} more"
    user = f", {quoted(lead.user)}" if lead.user else ""
    return f"{clip(printable(lead.label or 'A job'), 40)} (pids {pids}{user})"


def job_text(job: Job) -> str:
    return who_all(job.processes)


def line_text(place: Place) -> str:
    """Names a line, as in 'train.py:88'. The folder is added to a name that many files have."""
    if re.search(NOTEBOOK_CELL, place.file):
        return f"line {place.line} of a cell"
    parts = place.file.split("/")
    name = "/".join(parts[-2:]) if parts[-1].startswith("__") else parts[-1]
    return f"{clip_middle(printable(name), 40)}:{place.line}"


def place_text(place: Place) -> str:
    """Names a line and its function, as in 'train.py:88, in upload'. It never quotes the code."""
    return line_text(place) + ("" if place.function == "<module>" else f", in {clip(printable(place.function), 40)}")


def some_of(items: Sequence[T], most: int, name: Callable[[T], str] = str) -> str:
    """Lists the first names and counts the rest, as in 'a, b and 3 more'."""
    names = list(map(name, items[:most]))
    return listed([*names, f"{len(items) - most} more"] if len(items) > most else names)


def on_nodes(hosts: Sequence[str] | None) -> str:
    """As in ' on node1 and node2'. It is empty if no host is given."""
    return f" on {some_of([quoted(host) for host in hosts], 4)}" if hosts else ""


def quoted(text: str) -> str:
    """Makes someone else's text fit to stand within a sentence of ours."""
    return clip(printable(text), 400)


def gpus_text(indices: Sequence[int]) -> str:
    return f"GPU{'s' if len(indices) > 1 else ''} {listed(indices)}"


def why_unread(gpu: Gpu) -> str:
    """Says why a GPU's processes are not known, as in 'GPU 0 is lost'."""
    if gpu.state == "lost":
        return f"GPU {gpu.index} is lost"
    if gpu.state == "unresponsive" or gpu.reading_age_seconds:
        return f"GPU {gpu.index} does not answer"
    return f"the processes of GPU {gpu.index} cannot be read"


def smi_id(gpu: Gpu) -> str:
    """Names a GPU for nvidia-smi's -i. An index may mean another card to root than in a job or a container."""
    return gpu.uuid if gpu.uuid and re.fullmatch(r"GPU-[0-9a-f-]{36}", gpu.uuid) else str(gpu.index)


def step(advice: str, *code: str) -> str:
    """One part of a fix: what to do, then the lines to paste."""
    return "\n".join([advice, *(CODE_INDENT + line for line in code)])


def steps(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))


def kill_steps(processes: Sequence[Process], snapshot: Snapshot, advice: str) -> str:
    """The steps that end the processes. They name the host and look first, since a pid may be someone else's."""
    if any(process.start_time is None for process in processes):
        return "Its pid cannot be seen from here. Run gputop on the host itself to find its owner."
    pids = [str(process.pid) for process in processes]
    return steps(
        step(f"On {quoted(snapshot.host)}, see whose it is:", f"ps -f -p {','.join(pids)}"),
        step(f"{advice}:", f"kill {' '.join(pids)}"),
    )


def continue_step(job: Job) -> str:
    """The step that continues a job, with its launcher and workers. To continue one that runs does no harm."""
    pids = dict.fromkeys(filter(None, [job.launcher_pid, *job.pids, *job.worker_pids]))
    return step("Type `fg` in its shell, or let it go on from here:", f"kill -CONT {' '.join(map(str, pids))}")


def without_pids(fix: str) -> str:
    """Drops the steps that name a pid or look at the job again, for one that has ended or was recorded."""
    return re.sub(STEP_TO_WATCH, "", re.sub(STEP_WITH_PID, "", fix)).rstrip() or SEE_ITS_OUTPUT


def without_looks(fix: str | None) -> str | None:
    """Drops the steps that ask for a job's stacks, once those have been read or refused."""
    return re.sub(STEP_TO_LOOK, "", fix or "").rstrip() or None


def fix_parts(fix: str) -> Iterator[tuple[str, bool]]:
    """Each sentence of advice and each block of code, with whether it is code."""
    for is_code, lines in groupby(fix.split("\n"), lambda line: line.startswith(CODE_INDENT)):
        if is_code:
            yield "\n".join(printable(line.removeprefix(CODE_INDENT)) for line in lines), True
        else:
            yield from ((line, False) for line in lines)
