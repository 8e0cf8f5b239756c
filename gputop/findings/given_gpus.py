"""The rules for a job that is not on the GPUs that it was given: it leaves some unused, or is on another."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from gputop.base.text import counted, listed
from gputop.base.units import duration_text
from gputop.findings.rule import RuleSettings, rule
from gputop.findings.wording import gpus_text, job_text, quoted, step, steps, who
from gputop.model import Finding, Gpu, Job, Process, Snapshot
from gputop.model.allotment import Allotment, allotments, occupied_by
from gputop.model.availability import CudaDevice, is_occupant, unexplained_bytes
from gputop.model.visibility import BUS_ORDER, ORDER_VARIABLE, VARIABLE, is_ambiguous, visible
from gputop.trends import History

OVERWROTE = f"Its code, or a script on the way, has probably overwritten {VARIABLE}."
NUMBERED_OTHERWISE = "The cards are of different models, and CUDA numbers the fastest first, unlike nvidia-smi."
FIND_THE_LINE = step(
    "In its folder, find where the variable is set, and take that out. The code then counts its GPUs from 0:",
    f"grep -rnI {VARIABLE} .",
)
BY_THE_BUS = step(
    "Restart it with this set, and CUDA numbers the cards as gputop does:", f"export {ORDER_VARIABLE}={BUS_ORDER}"
)


@rule("unused-gpus", after_seconds=600, rounds=(3, 2))
def unused_gpus(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    wait, told = rules.wait_of(unused_gpus), set[int]()
    for given in allotments(snapshot):
        unused = [device for device in unused_devices(given) if not history.peak_load(device.gpu, wait)]
        gpus = tuple(sorted({device.gpu.index for device in unused}))
        if not unused or told.intersection(gpus) or _seconds_held(given, snapshot, history) < wait:
            continue
        told.update(gpus)
        pids = tuple(pid for job in given.jobs for pid in job.pids)
        yield Finding(
            id=unused_gpus.id,
            severity="warning",
            confidence="likely",
            gpus=gpus,
            pid=pids[0] if pids else given.claimant.pid if given.claimant else None,
            pids=pids,
            summary=f"{_holder_text(given)} {share_text(given, unused)}.",
            evidence=(
                f"{_source_text(given)} has had {gpus_text(given.gpus)} for {duration_text(wait)} or more.",
                f"No process is on {gpus_text(gpus)}.",
            ),
            fix=fewer_gpus(given, unused),
        )


def unused_devices(given: Allotment) -> list[CudaDevice]:
    """Its devices on which there is nothing at all. A job that is on the wrong GPU has its own finding."""

    def is_empty(device: CudaDevice) -> bool:
        is_taken = any(is_occupant(process) and process.gpu_memory_bytes != 0 for process in device.processes)
        has_signs = device.load_percent or device.gpu.works_on_video or unexplained_bytes(device.gpu)
        return device.gpu.lists_all_processes and not is_taken and not has_signs

    is_astray = any(gpu.index not in given.gpus for gpu, _ in given.placements)
    return [] if is_astray else list(filter(is_empty, given.devices))


def share_text(given: Allotment, unused: Sequence[CudaDevice]) -> str:
    """As in 'uses 1 of the 4 GPUs that it was given, and leaves GPUs 1, 2 and 3 idle'."""
    count, names = len(given.devices), sorted({device.gpu.index for device in unused})
    idle = listed(device.label for device in unused) if unused[0].mig else gpus_text(names)
    if len(unused) == count:
        return f"was given {idle}, and does not use {'it' if count == 1 else 'them'}"
    return f"uses {count - len(unused)} of the {count} GPUs that it was given, and leaves {idle} idle"


def fewer_gpus(given: Allotment, unused: Sequence[CudaDevice]) -> str:
    if not (count := len(given.devices) - len(unused)):
        return (
            "If it needs no GPU now, end it or have it release its claim. Claim GPUs only for the part that uses them."
        )
    of_slurm = f"`--gres=gpu:{count}`" if given.nodes == 1 else f"`--gpus={count}`"  # --gres counts for each node
    option = of_slurm if given.source == "slurm" else f"`gputop run -n {count}`"
    trains = any(job.lead.is_training_script and job.lead.framework == "pytorch" for job in given.jobs)
    how = "PyTorch uses one GPU unless the script is written for DistributedDataParallel, and started with torchrun."
    return steps(
        f"Next time, ask for only {counted(count, 'GPU')}, with {option}.",
        f"Or have the job use all {len(given.devices)}." + (f" {how}" if trains and count == 1 else ""),
    )


def _seconds_held(given: Allotment, snapshot: Snapshot, history: History) -> float:
    """For how long its oldest process has been on a GPU. With none there, how long the claim has been watched."""
    now = snapshot.time.timestamp()
    if not given.placements:
        return now - max(history.of_gpu(device.gpu).claimed_since or now for device in given.devices)
    return max(history.seconds_on_gpu(gpu, process) for gpu, process in given.placements)


def _holder_text(given: Allotment) -> str:
    return who(given.claimant) if given.claimant and not given.jobs else job_text(given.jobs[0])


def _source_text(given: Allotment) -> str:
    return "Its claim" if given.claimant else f"Slurm's job {quoted(given.jobs[0].lead.slurm_job_id or '')}"


class _Mistake(Struct, frozen=True):
    """The GPUs that a job should be on, and its placements on others. With no `given`, its settings name the first."""

    meant: tuple[int, ...]
    astray: list[tuple[Gpu, Process]]
    given: Allotment | None = None


@rule("wrong-gpu", rounds=(3, 2))
def wrong_gpu(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    everyones = allotments(snapshot)
    for job in snapshot.jobs if everyones else snapshot.jobs_where(lambda process: VARIABLE in process.settings):
        its_own = [given for given in everyones if given.includes(job)]
        if mistake := _against_allotments(job, its_own) if its_own else _against_settings(job, snapshot.gpus):
            yield _wrong_gpu(job, mistake, snapshot)


def _against_allotments(job: Job, its_own: Sequence[Allotment]) -> _Mistake | None:
    nearest = [given for given in its_own if given.source == its_own[0].source]  # claims may lie within each other
    meant = tuple(sorted({index for given in nearest for index in given.gpus}))
    pids = {pid for given in nearest for pid in (given.claimant.pids or () if given.claimant else job.pids)}
    astray = [(gpu, process) for gpu, process in occupied_by(job) if gpu.index not in meant and process.pid in pids]
    return _Mistake(meant, astray, its_own[0]) if astray else None


def _against_settings(job: Job, gpus: Sequence[Gpu]) -> _Mistake | None:
    if not any(VARIABLE in process.settings for process in job.processes):
        return None
    asked = {process.pid: _asked_for(process, gpus) for process in job.processes}
    astray = [(gpu, p) for gpu, p in occupied_by(job) if asked[p.pid] and gpu.index not in asked[p.pid]]
    return _Mistake(tuple(sorted({i for _, p in astray for i in asked[p.pid]})), astray) if astray else None


def _asked_for(process: Process, gpus: Sequence[Gpu]) -> set[int]:
    """The GPUs that its setting names. A container, Slurm and MPS number the GPUs anew, so there only UUIDs tell."""
    value = process.settings.get(VARIABLE, "").strip()
    is_confined = process.container_id or process.slurm_job_id or "NVIDIA_VISIBLE_DEVICES" in process.settings
    if process.mps_role or (is_confined and value[:1].isdecimal()):
        return set()
    named = visible(value, gpus)
    return {device.gpu.index for device in named} if len(named) == len(value.split(",")) else set()


def _wrong_gpu(job: Job, mistake: _Mistake, snapshot: Snapshot) -> Finding:
    meant, astray, given = mistake.meant, mistake.astray, mistake.given
    process, wrong = astray[0][1], sorted({gpu.index for gpu, _ in astray})
    value = process.settings.get(VARIABLE)
    is_renumbered = _is_renumbered(process, meant, snapshot.gpus)
    others = {p.pid: p for gpu, _ in astray for p in gpu.processes or () if is_occupant(p) and p.pid not in job.pids}
    verb = "was given" if given else "asked for"
    return Finding(
        id=wrong_gpu.id,
        severity="warning" if given or others or is_renumbered else "info",
        confidence="likely",
        gpus=tuple(sorted({*wrong, *meant})),
        pid=process.pid,
        pids=tuple(dict.fromkeys(process.pid for _, process in astray)),
        summary=f"{job_text(job)} {verb} {gpus_text(meant)}, but is on {gpus_text(wrong)}.",
        evidence=(
            *([f"{_source_text(given)} has {gpus_text(meant)}."] if given else []),
            *([f"It started with {VARIABLE}={quoted(value)}."] if value is not None else []),
            NUMBERED_OTHERWISE if is_renumbered else OVERWROTE,
            *([f"It shares that with {who(next(iter(others.values())))}."] if others else []),
        ),
        fix=BY_THE_BUS if is_renumbered else FIND_THE_LINE,
    )


def _is_renumbered(process: Process, meant: tuple[int, ...], gpus: Sequence[Gpu]) -> bool:
    """Whether its setting has the right indices, which CUDA takes for other cards."""
    value = process.settings.get(VARIABLE, "")
    is_right = all(device.gpu.index in meant for device in visible(value, gpus))
    return is_right and is_ambiguous(value, process.settings.get(ORDER_VARIABLE), gpus)
