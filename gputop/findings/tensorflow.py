"""TensorFlow's default claim: all that is free, less a headroom that depends on its version and the card."""

import re
from collections.abc import Iterator
from datetime import timedelta

from gputop.base.commands import is_python
from gputop.base.patterns import lazy_pattern
from gputop.base.units import GIB, MIB, mebibytes
from gputop.findings.pools import Holding, about, each_text, holdings, sizes_text, where_held, whose
from gputop.findings.rule import Limits, rule
from gputop.findings.wording import quoted, step, steps
from gputop.history import History
from gputop.model import Finding, Process, Snapshot

LEAST_SHARE = 0.25
SLACK = 192 * MIB  # rounding, and what a neighbour has given back since
KERNELS = 512 * MIB  # loaded after the claim, out of the headroom
HEAD_START = timedelta(seconds=2)  # TensorFlow takes longer than this to reach the GPU
GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"
LIMITING_OPTION = lazy_pattern(
    r"(?<!\S)--[\w-]*(?:(?:gpu|mem|memory)[_-]frac(?:tion)?|gpu[_-]mem(?:ory)?[_-]limit)"
    r"[= ](?!(?:[01]|[01]\.0*)(?: |$))"
    r"|(?<!\S)--(?!no)[\w-]*(?:allow|memory)[_-]growth(?![= ](?i:false|0))"
)
OTHER_FRAMEWORK = lazy_pattern(r"torch|jax|flax|vllm|sglang|deepspeed|accelerate|lightning|llama", re.IGNORECASE)

TF1_FIX = (
    "config = tf.ConfigProto()",
    "config.gpu_options.allow_growth = True",
    "session = tf.Session(config=config)",
)
TF2_FIX = (
    'for gpu in tf.config.list_physical_devices("GPU"):',
    "    tf.config.experimental.set_memory_growth(gpu, True)",
)


@rule("tf-memory-hog", word="TF hog")
def tf_memory_hog(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    """TensorFlow took all that was free. From outside that looks like real need, so it is never certain."""
    for held in hog_holdings(snapshot, history):
        process = held[0].process
        seen = process.framework == "tensorflow"
        left = each_text([holding.pool.free for holding in sorted(held, key=lambda holding: holding.pool.gpu.index)])
        leaving = f", leaving {left}" if all(map(is_default_claim, held)) else ""
        subject = f"TensorFlow in {whose(held)}" if seen else f"{whose(held)} may be TensorFlow, and"
        yield Finding(
            id=tf_memory_hog.id,
            severity="warning" if seen else "info",
            confidence="likely" if seen else "possible",
            **about(held),
            summary=f"{subject} took all free memory of {where_held(held)}: it holds {sizes_text(held)}{leaving}.",
            evidence=(*map(_figures, held), *_reasons(process)),
            fix=_fix(process),
        )


def hog_holdings(snapshot: Snapshot, history: History) -> list[list[Holding]]:
    """A claim is judged by what it left when it was made, so it outlasts a neighbour that leaves."""

    def is_hog(holding: Holding) -> bool:
        plateau = history.of_process(holding.pool.gpu, holding.process).plateau
        was_hog = plateau is not None and tf_memory_hog.id in plateau.findings
        return is_default_claim(holding) or (was_hog and _may_claim_all(holding.process))

    return holdings(snapshot, is_hog, LEAST_SHARE)


def _may_claim_all(process: Process) -> bool:
    is_candidate = process.framework == "tensorflow" or _could_be_tensorflow(process)
    return is_candidate and not process.ended and not _is_limited(process)


def is_default_claim(holding: Holding) -> bool:
    process = holding.process
    seen = process.framework == "tensorflow"
    if not _may_claim_all(process) or _has_twin(holding):
        return False
    left = holding.pool.free + _taken_by_latecomers(holding)
    likeliest, *others = _headrooms(holding, left)
    if seen and left <= likeliest + SLACK:
        return True
    return any(headroom - KERNELS <= left <= headroom + SLACK for headroom in (likeliest, *others))


def _could_be_tensorflow(process: Process) -> bool:
    """Up to 2.20, another user's TensorFlow shows only in its command and its memory."""
    closed = process.software is None or process.software.cuda_libraries is None
    command = process.command or ""
    plausible = is_python(command) or "tensorflow" in command.lower()
    return closed and process.framework is None and plausible and not OTHER_FRAMEWORK.search(command)


def _is_limited(process: Process) -> bool:
    settings = process.settings
    on_demand = settings.get("TF_GPU_ALLOCATOR") in ("cuda_malloc", "cuda_malloc_async")
    return (
        settings.get(GROWTH) == "true"
        or (on_demand and settings.get("TF_CUDA_MALLOC_ASYNC_SUPPORTED_PREALLOC") != "-1")
        or bool(settings.get("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"))
        or bool(process.software and process.software.cuda_build is False)
        or bool(LIMITING_OPTION.search(process.command or ""))
    )


def _neighbours(holding: Holding) -> Iterator[tuple[Process, int]]:
    return ((p, p.gpu_memory_bytes or 0) for p in holding.pool.processes if p is not holding.process)


def _has_twin(holding: Holding) -> bool:
    """Two of a kind with the same size were each held to a fraction: a default claim leaves no room for another."""
    return any(
        other.framework == holding.process.framework and abs(size - holding.size) <= holding.size / 20
        for other, size in _neighbours(holding)
    )


def _taken_by_latecomers(holding: Holding) -> int:
    """What a later process holds, TensorFlow must have left."""
    if (start := holding.process.start_time) is None:
        return 0
    return sum(size for p, size in _neighbours(holding) if p.start_time and p.start_time - start > HEAD_START)


def _headrooms(holding: Holding, left: int) -> list[float]:
    """What each version that it may be would leave, likeliest first (MinSystemMemory in gpu_device.cc)."""
    process, generation, was_free = holding.process, holding.pool.gpu.generation or 0, holding.size + left
    chosen = process.settings.get("TF_DEVICE_MIN_SYS_MEMORY_IN_MB", "")
    if chosen.isdecimal() and len(chosen) < 9:
        return [int(chosen) * MIB]
    if was_free < 2 * GIB:
        return [225 * MIB]
    by_card = {7: 1050, 8: 1536}.get(generation, 1800 if generation > 8 else 500) * MIB
    by_share = [max(300 * MIB, share * was_free) for share in (0.06, 0.05)]
    if version := _version(process):
        return [by_card] if version >= (2, 5) else by_share
    # On Ampere and later, the old versions are too rare to guess at without having seen TensorFlow.
    return [by_card, *by_share] if process.framework or generation < 8 else [by_card]


def _version(process: Process) -> tuple[int, ...]:
    version = (process.software and process.software.version) or ""
    return tuple(map(int, re.findall(r"\d{1,4}", version)[:2]))


def _figures(holding: Holding) -> str:
    pool = holding.pool
    share = f"On {pool.label} it holds {mebibytes(holding.size)} of {mebibytes(pool.total)} ({holding.share:.0%})"
    if not is_default_claim(holding):
        return f"{share}, which was all that was free. {mebibytes(pool.free)} are free now, since others have left."
    headroom = mebibytes(_headrooms(holding, pool.free)[0])
    return f"{share}, and {mebibytes(pool.free)} are free. TensorFlow's default would leave {headroom} or less."


def _reasons(process: Process) -> Iterator[str]:
    yield "By default TensorFlow takes all free memory at its first use of a GPU, whatever the model needs."
    if (value := process.settings.get(GROWTH)) == "false":
        yield f"It started with {GROWTH}=false, which overrides any memory growth set in its code."
    elif value is not None:
        yield f"It started with {GROWTH}={quoted(value)}, which TensorFlow ignores: only `true` counts, in lower case."
    if process.framework is None:
        yield "The libraries of this process are closed to you, so only its command and its size point to TensorFlow."
    else:
        yield "A job that really needs this much looks the same from outside."


def _fix(process: Process) -> str:
    major = _version(process)[:1]
    return steps(
        step("Restart the job with this set, and it takes memory only as it needs it:", f"export {GROWTH}=true"),
        step("Or, in TensorFlow 2, before the first use of a GPU:", *TF2_FIX) if major != (1,) else None,
        step("Or, in TensorFlow 1:", *TF1_FIX) if major in ((), (1,)) else None,
    )
