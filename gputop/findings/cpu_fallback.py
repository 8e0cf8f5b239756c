"""The rule for a job that was meant for a GPU and runs on the CPU."""

import re
from collections.abc import Iterator

from gputop.base.units import duration_text
from gputop.findings.rule import RuleSettings, rule
from gputop.findings.wording import quoted, who_all, why_unread
from gputop.model import Bystander, Finding, Process, Snapshot
from gputop.model.availability import has_unexplained_work, unexplained_bytes
from gputop.model.visibility import VARIABLE, hides_on_purpose
from gputop.trends import History

BUSY_PERCENT = 10


@rule("cpu-fallback", after_seconds=30, rounds=(2, 5))
def cpu_fallback(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    if not snapshot.bystanders or blind_spot(snapshot):
        return
    from gputop.findings.fallback_causes import causes

    might_be_unlisted = any(unexplained_bytes(gpu) or has_unexplained_work(gpu) for gpu in snapshot.gpus)
    for processes in _suspects(snapshot, rules):
        likeliest, *others = causes(processes[0], snapshot)
        if likeliest.is_guess and might_be_unlisted:
            continue
        lead = processes[0]
        subject = f"{lead.program.label} in {who_all(processes)}"
        yield Finding(
            id=cpu_fallback.id,
            severity="info" if lead.is_closed_to_us or (lead.program.runs_on_cpu and likeliest.is_guess) else "warning",
            confidence="possible" if likeliest.is_guess or lead.is_closed_to_us else "likely",
            pid=lead.pid,
            pids=tuple(process.pid for process in processes),
            summary=f"{subject} runs on the CPU, {likeliest.reason}.",
            evidence=(
                f"It uses {lead.cpu_percent:.0f}% of a CPU core, and the driver lists it on no GPU.",
                *likeliest.facts,
                *(f"Also {cause.reason}. {' '.join(cause.facts)}" for cause in others),
            ),
            fix=likeliest.fix,
        )


def _suspects(snapshot: Snapshot, rules: RuleSettings) -> list[list[Process]]:
    """The processes that may have fallen back, in one list for each job, with its lowest rank first."""
    jobs: dict[int, list[Process]] = {}
    for bystander in snapshot.bystanders:
        process = bystander.process
        if not excuse(bystander) and not reason_to_wait(process, snapshot, rules) and _is_meant_for_a_gpu(process):
            jobs.setdefault(process.launcher_pid or process.pid, []).append(process)
    return [sorted(processes, key=lambda process: (process.rank or 0, process.pid)) for processes in jobs.values()]


def blind_spot(snapshot: Snapshot) -> str | None:
    """Why a process that is on no list might be on a GPU all the same."""
    for gpu in snapshot.gpus:
        if not gpu.lists_all_processes:
            return why_unread(gpu)
        if any(process.user is None and not process.ended for process in gpu.processes or ()):
            return f"the driver lists pids on GPU {gpu.index} that cannot be seen from here"
    return None


def excuse(bystander: Bystander) -> str | None:
    """A sentence on why it is right, or beyond knowing, that this process is on no GPU."""
    process, settings = bystander.process, bystander.process.settings
    if bystander.gpu_relative_pid:
        return f"It belongs to the job of pid {bystander.gpu_relative_pid}, which is on a GPU."
    if process.host_memory_bytes == 0:
        return "It has ended, or is a part of the kernel."
    if process.is_closed_to_us and process.framework != "tensorflow" and not process.program.runs_on_cpu:
        return "Its libraries and settings are closed to you. Its owner, or root, can find out more."
    if VARIABLE in settings and hides_on_purpose(settings[VARIABLE]):
        return f"It started with {VARIABLE}={quoted(settings[VARIABLE])!r}, which hides every GPU from it."
    for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
        if settings.get(name) == "cpu" and process.framework == "jax":
            return f"It started with {name}=cpu."
    for name, pattern in process.program.cpu_only:
        if re.fullmatch(pattern, value := process.option(name) or settings.get(name, "")):
            return f"It started with {name}={quoted(value)}, which keeps it on the CPU."
    if (process.name or "").partition(".")[0] == "tensorboard":
        return "It is TensorBoard, which needs no GPU."
    if not (process.program.trains or process.program.runs_on_cpu):
        return "It has not loaded TensorFlow, PyTorch or JAX."
    return None


def reason_to_wait(process: Process, snapshot: Snapshot, rules: RuleSettings) -> str | None:
    """A sentence on why it may simply not have come to the GPU yet."""
    age = (snapshot.time - process.start_time).total_seconds() if process.start_time else 0
    if age < rules.wait_of(cpu_fallback):
        return f"It started only {duration_text(max(age, 0))} ago, and may not have come to the GPU yet."
    if (process.cpu_percent or 0) < BUSY_PERCENT:
        return f"It is idle, and {process.program.label} takes a GPU only when it first has work for one."
    return None


def _is_meant_for_a_gpu(process: Process) -> bool:
    software = process.software
    if process.program.runs_on_cpu and not (software and software.cuda_build is False):
        return True
    has_cuda = software and (software.cuda_build or "libcuda" in (software.cuda_libraries or ()))
    return bool(has_cuda or VARIABLE in process.settings or process.is_closed_to_us)
