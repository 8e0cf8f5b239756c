"""A job that was meant for a GPU and trains on the CPU."""

from collections.abc import Iterator

from gputop.base.units import duration_text
from gputop.findings.causes import NAMES, causes
from gputop.findings.limits import Limits
from gputop.findings.wording import quoted, who
from gputop.history import History
from gputop.model import Bystander, Finding, Process, Snapshot
from gputop.model.availability import has_unexplained_work, unexplained_bytes
from gputop.model.visibility import VARIABLE, hides_on_purpose

BUSY_PERCENT = 10


def cpu_fallback(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    if not snapshot.bystanders or blind_spot(snapshot):
        return
    might_be_unlisted = any(unexplained_bytes(gpu) or has_unexplained_work(gpu) for gpu in snapshot.gpus)
    for bystander in snapshot.bystanders:
        process = bystander.process
        if excuse(bystander) or reason_to_wait(process, snapshot, limits) or not _is_meant_for_a_gpu(process):
            continue
        likeliest, *others = causes(process, snapshot)
        if likeliest.is_guess and might_be_unlisted:
            continue
        yield Finding(
            id="cpu-fallback",
            severity="warning",
            confidence="possible" if likeliest.is_guess else "likely",
            pid=process.pid,
            summary=f"{NAMES[str(process.framework)]} in {who(process)} runs on the CPU, because {likeliest.reason}.",
            evidence=(
                f"It uses {process.cpu_percent:.0f}% of a CPU core, and the driver lists it on no GPU.",
                *likeliest.facts,
                *(f"Also, {cause.reason}. {' '.join(cause.facts)}" for cause in others),
            ),
            fix=likeliest.fix,
        )


def blind_spot(snapshot: Snapshot) -> str | None:
    """Why a process that is on no list might be on a GPU all the same."""
    for gpu in snapshot.gpus:
        if gpu.processes is None or gpu.processes_partial or gpu.reading_age_seconds:
            return f"the processes of GPU {gpu.index} cannot be read"
        if any(process.user is None for process in gpu.processes):
            return f"the driver lists pids on GPU {gpu.index} that cannot be seen from here"
    return None


def excuse(bystander: Bystander) -> str | None:
    """A sentence on why it is right, or beyond knowing, that this process is on no GPU."""
    process, settings = bystander.process, bystander.process.settings
    if bystander.gpu_relative_pid:
        return f"It belongs to the job of pid {bystander.gpu_relative_pid}, which is on a GPU."
    if process.host_memory_bytes == 0:
        return "It has ended, or is a part of the kernel."
    if process.software is None or process.software.settings is None:
        return "Its libraries and settings are closed to you. Its owner, or root, can find out more."
    if VARIABLE in settings and hides_on_purpose(settings[VARIABLE]):
        return f"It started with {VARIABLE}={quoted(settings[VARIABLE])!r}, which hides every GPU from it."
    for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
        if settings.get(name) == "cpu" and process.framework == "jax":
            return f"It started with {name}=cpu."
    if (process.name or "").partition(".")[0] == "tensorboard":
        return "It is TensorBoard, which needs no GPU."
    if process.framework not in NAMES:
        return "It has not loaded TensorFlow, PyTorch or JAX."
    return None


def reason_to_wait(process: Process, snapshot: Snapshot, limits: Limits) -> str | None:
    """A sentence on why it may simply not have come to the GPU yet."""
    age = (snapshot.time - process.start_time).total_seconds() if process.start_time else 0
    if age < limits.after_seconds["cpu-fallback"]:
        return f"It started only {duration_text(max(age, 0))} ago, and may not have come to the GPU yet."
    if (process.cpu_percent or 0) < BUSY_PERCENT:
        return f"It is idle, and {NAMES.get(str(process.framework))} takes a GPU only when it first has work for one."
    return None


def _is_meant_for_a_gpu(process: Process) -> bool:
    software = process.software
    has_cuda = software and (software.cuda_build or "libcuda" in (software.cuda_libraries or ()))
    return bool(has_cuda or VARIABLE in process.settings)
