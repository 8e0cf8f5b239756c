"""The rule for TensorFlow's default: it takes all free memory, less a headroom that depends on version and card."""

import re
from collections.abc import Iterator
from datetime import timedelta

from gputop.base.units import GIB, MIB, mebibytes
from gputop.findings import snippets
from gputop.findings.memory_use import MemoryUse, about, devices_text, each_text, holders_text, sizes_text, uses_by_job
from gputop.findings.rule import RuleSettings, rule
from gputop.findings.wording import quoted, step, steps
from gputop.model import Finding, Process, Snapshot
from gputop.model.mps import MEMORY_LIMIT
from gputop.model.programs import PROGRAMS
from gputop.trends import History

LEAST_SHARE = 0.25
ROUNDING = 64 * MIB  # a claim that nothing has disturbed leaves its headroom to within this
SLACK = 192 * MIB  # rounding, and what a neighbour has given back since
KERNELS = 512 * MIB  # loaded after the claim, out of the headroom
CONTEXT = GIB  # with its kernels, which come on top of a limit
HEAD_START = timedelta(seconds=2)  # TensorFlow takes longer than this to reach the GPU
QUIET_SECONDS = 1200  # as far back as the history goes
MOST_GIGABYTES = 200  # a larger limit in an option is in MiB
GROWTH, PREALLOCATION = "TF_FORCE_GPU_ALLOW_GROWTH", "TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC"
GROWTH_OPTION = r"(?<!\S)(--(?!no)[\w-]{0,40}(?:allow|memory)[_-]growth)(?![= ](?i:false|0))"
LIMIT_OPTION = (
    r"(?<!\S)(--[\w-]{0,40}(?:(?:gpu|mem|memory)[_-]frac(?:tion)?|gpu[_-]mem(?:ory)?[_-]limit))"
    r"[= ](\d{0,12}\.?\d{1,12})"
)
# Words in a command that point to some other framework.
OTHER_WORDS = ("torch", "jax", "flax", "deepspeed", "accelerate", "lightning", "llama")
SERVERS = tuple(framework for framework, program in PROGRAMS.items() if program.serves)


@rule("tf-memory-hog", word="TF hog")
def tf_memory_hog(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    """Finds a TensorFlow that took all that was free. That looks like real need, so it is never certain."""
    for uses in hogs(snapshot, history):
        process = uses[0].process
        left = each_text([use.free for use in sorted(uses, key=lambda use: use.device.gpu.index)])
        leaving = f", leaving {left}" if all(_claimed_headroom(each, history) is not None for each in uses) else ""
        yield Finding(
            id=tf_memory_hog.id,
            severity="warning" if process.framework else "info",
            confidence="likely" if process.framework == "tensorflow" and not _limiting_option(process) else "possible",
            **about(uses),
            summary=f"{_subject(uses)} all free memory of {devices_text(uses)}: it holds {sizes_text(uses)}{leaving}.",
            evidence=(*(_figures(use, history) for use in uses), *_reasons(process)),
            fix=_fix(process),
        )


def _subject(uses: list[MemoryUse]) -> str:
    framework = uses[0].process.framework
    if framework is None:
        return f"{holders_text(uses)} may be TensorFlow, and took"
    return f"TensorFlow in {holders_text(uses)} {'took' if framework == 'tensorflow' else 'seems to have taken'}"


def hogs(snapshot: Snapshot, history: History) -> list[list[MemoryUse]]:
    """The jobs that took all free memory. One that was found stays so when a neighbour leaves and frees more."""

    def is_hog(use: MemoryUse) -> bool:
        if use.share < LEAST_SHARE or not _may_claim_all(use):
            return False
        plateau = history.of_process(use.device.gpu, use.process).plateau
        was_hog = plateau is not None and tf_memory_hog.id in plateau.findings
        return _claimed_headroom(use, history) is not None or (was_hog and not _other_may_work(use, history))

    return uses_by_job(snapshot, is_hog)


def _may_claim_all(use: MemoryUse) -> bool:
    process = use.process
    is_candidate = "tensorflow" in _gpu_frameworks(process) or _could_be_tensorflow(process)
    return is_candidate and not process.ended and not _is_limited(process) and not _obeys_its_option(use)


def _claimed_headroom(use: MemoryUse, history: History) -> float | None:
    """The headroom of a default claim that explains what is left, if one does.

    The less else points to TensorFlow, the closer the match must be.
    """
    if _has_twin(use):
        return None
    process, left = use.process, use.free + _taken_by_latecomers(use)
    headrooms = _headrooms(use, left)
    less, more = (ROUNDING, ROUNDING) if _other_may_work(use, history) else (KERNELS, SLACK)
    if matching := [headroom for headroom in headrooms if headroom - less <= left <= headroom + more]:
        return matching[0]
    is_plain = _gpu_frameworks(process) == ("tensorflow",) and not _limiting_option(process)
    return headrooms[0] if is_plain and left <= headrooms[0] else None


def _gpu_frameworks(process: Process) -> tuple[str | None, ...]:
    """The frameworks that may be the one on the GPU. Some sources give only the likeliest."""
    return (process.software and process.software.gpu_frameworks) or (process.framework,)


def _other_may_work(use: MemoryUse, history: History) -> bool:
    """Whether it runs kernels that are more likely another framework's, as PyTorch's in inference."""
    gpu, process = use.device.gpu, use.process
    if process.framework in (None, "tensorflow"):
        return False
    return process.sm_percent != 0 or bool(history.peak_work(gpu, process, QUIET_SECONDS))


def _could_be_tensorflow(process: Process) -> bool:
    """Whether a closed process may be TensorFlow, which up to 2.20 shows only in its command and its memory."""
    closed = process.software is None or process.software.cuda_libraries is None
    command = process.command or ""
    plausible = process.is_python or "tensorflow" in command.lower()
    is_other = any(word in command.lower() for word in OTHER_WORDS + SERVERS)
    return closed and process.framework is None and plausible and not is_other


def _is_limited(process: Process) -> bool:
    """Whether a setting that TensorFlow or MPS enforces turns the claim off."""
    return (
        has_growth_setting(process)
        or bool(process.memory_limit_bytes or (process.mps_role and process.settings.get(MEMORY_LIMIT)))
        or bool(process.software and process.software.cuda_build is False)
    )


def has_growth_setting(process: Process) -> bool:
    """Whether its settings have TensorFlow take memory only as it needs it."""
    settings = process.settings
    return settings.get(PREALLOCATION) != "-1" if _has_no_pool(process) else settings.get(GROWTH) == "true"


def _has_no_pool(process: Process) -> bool:
    """Whether it uses an allocator for which memory growth has no meaning."""
    return process.settings.get("TF_GPU_ALLOCATOR") in ("cuda_malloc", "cuda_malloc_async")


def _limiting_option(process: Process) -> str | None:
    """An option that asks for growth or a limit. It is only a hint, since the program may not hand it on."""
    command = process.command or ""
    if growth := re.search(GROWTH_OPTION, command):
        return growth[1]
    limit = re.search(LIMIT_OPTION, command)
    return limit[1] if limit and float(limit[2]) not in (0, 1) else None


def _obeys_its_option(use: MemoryUse) -> bool:
    """Whether it holds no more than a limit in its command allows. By convention, 0 and 1 set none."""
    limit = re.search(LIMIT_OPTION, use.process.command or "")
    if not limit or (value := float(limit[2])) in (0, 1):
        return False
    unit = use.total if value < 1 else GIB if value <= MOST_GIGABYTES else MIB
    return use.size <= value * unit + CONTEXT


def _neighbours(use: MemoryUse) -> Iterator[tuple[Process, int]]:
    return ((p, p.gpu_memory_bytes or 0) for p in use.device.processes if p is not use.process)


def _has_twin(use: MemoryUse) -> bool:
    """Whether a neighbour of its kind is as large. Both then have a limit, since the default leaves no room."""
    return any(
        other.framework == use.process.framework and abs(size - use.size) <= use.size / 20
        for other, size in _neighbours(use)
    )


def _taken_by_latecomers(use: MemoryUse) -> int:
    """The memory of processes that came later, which TensorFlow must have left free."""
    if (start := use.process.start_time) is None:
        return 0
    return sum(size for p, size in _neighbours(use) if p.start_time and p.start_time - start > HEAD_START)


def _headrooms(use: MemoryUse, left: int) -> list[float]:
    """What each version that it may be would leave, likeliest first (MinSystemMemory in gpu_device.cc)."""
    process, generation, was_free = use.process, use.device.gpu.generation or 0, use.size + left
    chosen = process.settings.get("TF_DEVICE_MIN_SYS_MEMORY_IN_MB", "")
    if chosen.isdecimal() and len(chosen) < 9:
        return [int(chosen) * MIB]
    if was_free < 2 * GIB:
        return [225 * MIB]
    by_card = {7: 1050, 8: 1536}.get(generation, 1800 if generation > 8 else 500) * MIB
    by_share = [max(300 * MIB, share * was_free) for share in (0.06, 0.05)]
    if release := _release(process):
        return [by_card] if release >= (2, 5) else by_share
    # The old versions are too rare to guess at beside another framework, or unseen on Ampere and later.
    may_be_old = process.framework == "tensorflow" or (process.framework is None and generation < 8)
    return [by_card, *by_share] if may_be_old else [by_card]


def _release(process: Process) -> tuple[int, ...]:
    """TensorFlow's version, which is known only where it is the likeliest framework."""
    return process.framework_release if process.framework == "tensorflow" else ()


def _figures(use: MemoryUse, history: History) -> str:
    headroom, later = _claimed_headroom(use, history), _taken_by_latecomers(use)
    share = f"On {use.device.label} it holds {mebibytes(use.size)} of {mebibytes(use.total)} ({use.share:.0%})"
    if headroom is None:
        return f"{share}, which was all that was free when it took it. {mebibytes(use.free)} are free now."
    taken = f", beside {mebibytes(later)} that later jobs took" if later else ""
    default = f"the {mebibytes(headroom)} that TensorFlow leaves"
    if use.free + later < headroom - SLACK:
        comparison = f"That is what remains of {default}, since kernels and libraries take from it later."
    else:
        comparison = f"That is close to {default}."
    return f"{share}, and {mebibytes(use.free)} are free{taken}. {comparison}"


def _reasons(process: Process) -> Iterator[str]:
    yield "By default TensorFlow takes all free memory at its first use of a GPU, whatever the model needs."
    if _has_no_pool(process):
        yield f"It started with {PREALLOCATION}=-1, which asks for that whatever else is set."
    elif (value := process.settings.get(GROWTH)) == "false":
        yield f"It started with {GROWTH}=false, which overrides any memory growth set in its code."
    elif value is not None:
        yield f"It started with {GROWTH}={quoted(value)}, which TensorFlow ignores: only `true` counts, in lower case."
    if option := _limiting_option(process):
        yield f"Its command has {quoted(option)}, but its memory suggests that the option does not reach TensorFlow."
    if process.framework is None:
        yield "The libraries of this process are closed to you, so only its command and its size point to TensorFlow."
    elif process.framework != "tensorflow":
        yield "It has loaded another framework too. Neither shows that it has run, so only the size tells them apart."
    else:
        yield "A job that really needs this much looks the same from outside."


def _fix(process: Process) -> str:
    if _has_no_pool(process):
        return step("Restart the job without that, and it takes memory only as it needs it:", f"unset {PREALLOCATION}")
    fix = step("Restart the job with this set, and it takes memory only as it needs it:", f"export {GROWTH}=true")
    if not process.is_python or process.settings.get(GROWTH) == "false":
        return fix
    major, has_company = _release(process)[:1], len(_gpu_frameworks(process)) > 1
    if major == (1,):
        return steps(fix, step("Or, in TensorFlow 1:", *snippets.TF1_GROWTH))
    return steps(
        fix,
        step("Or, in TensorFlow 2, before the first use of a GPU:", *snippets.TF2_GROWTH),
        step("Or, in TensorFlow 1:", *snippets.TF1_GROWTH) if not major and not has_company else None,
        step("If TensorFlow only loads data or logs, keep it off the GPU:", *snippets.TF2_NO_GPU)
        if has_company
        else None,
    )
