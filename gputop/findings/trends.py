"""What only watching can show: a process that does nothing, and one that keeps growing."""

from collections.abc import Iterator
from itertools import pairwise

from gputop.base.text import listed
from gputop.base.units import DAY, GIB, MIB, MINUTE, duration_text, mebibytes
from gputop.findings.limits import Limits
from gputop.findings.pools import Holding, holdings, indices, where_held
from gputop.findings.wording import step, steps, who
from gputop.history import History
from gputop.model import Finding, Process, Snapshot

MUCH_MEMORY, MUCH_SHARE = 4 * GIB, 0.2
SLICES = 5
LEAST_GROWTH = 32 * MIB


def idle_holder(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    """Memory is held and nothing runs. A gap in the readings proves nothing."""
    for held in idle_holdings(snapshot, history, limits):
        process, seconds = held[0].process, _idle_seconds(held[0].process, snapshot, history) or 0
        sizes = listed(mebibytes(holding.size) for holding in held)
        is_notebook = "ipykernel" in (process.command or "")
        cpu = () if process.cpu_percent is None else (f"It uses {process.cpu_percent:.0f}% of a CPU core.",)
        yield Finding(
            id="idle-holder",
            severity="warning",
            confidence="likely",
            gpus=indices(held),
            pid=process.pid,
            summary=f"{who(process)} holds {sizes} of {where_held(held)} and has run nothing for "
            f"{duration_text(seconds)}.",
            evidence=(f"Every reading of the last {duration_text(seconds)} gave it 0% of the GPU's time.", *cpu),
            fix=steps(
                "If the notebook is done, shut its kernel down: closing the tab frees nothing."
                if is_notebook
                else None,
                step("If its owner no longer needs it, end it:", f"kill {process.pid}"),
            ),
        )


def idle_holdings(snapshot: Snapshot, history: History, limits: Limits) -> list[list[Holding]]:
    def is_idle(holding: Holding) -> bool:
        if holding.process.sm_percent != 0 or (holding.size < MUCH_MEMORY and holding.share < MUCH_SHARE):
            return False
        seconds = _idle_seconds(holding.process, snapshot, history)
        return seconds is not None and seconds >= limits.after_seconds["idle-holder"]

    return holdings(snapshot, is_idle)


def _idle_seconds(process: Process, snapshot: Snapshot, history: History) -> float | None:
    """On all its GPUs."""
    starts = [history.of_process(gpu, p).idle_since for gpu, p in snapshot.placements() if p.pid == process.pid]
    return None if None in starts else snapshot.time.timestamp() - max(start or 0 for start in starts)


def memory_growth(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    """A slope, and not a step: the growth is spread over the window."""

    def rate(holding: Holding) -> float:
        """Bytes a second, or 0 if it does not grow steadily."""
        points, window = history.of_process(holding.pool.gpu, holding.process).sizes, history.growth_window
        start = snapshot.time.timestamp() - window
        if len(points) < SLICES - 1 or points[0][0] > start:
            return 0
        edges = (start + window * n / SLICES for n in range(SLICES))
        sizes = [*(next(size for at, size in reversed(points) if at <= edge) for edge in edges), holding.size]
        growth, parts = sizes[-1] - sizes[0], [later - earlier for earlier, later in pairwise(sizes)]
        flat = sum(part < growth / (4 * SLICES) for part in parts)  # one may be, if it leaks once an epoch
        is_steady = growth >= LEAST_GROWTH and flat <= 1 and 0 <= min(parts) <= max(parts) <= growth / 2
        return growth / window if is_steady else 0

    for held in holdings(snapshot, lambda holding: rate(holding) * DAY > holding.pool.free):
        first = min(held, key=lambda holding: holding.pool.free / rate(holding))
        yield Finding(
            id="memory-growth",
            severity="warning",
            confidence="likely",
            gpus=indices(held),
            pid=first.process.pid,
            summary=f"{who(first.process)} grows by {mebibytes(rate(first) * MINUTE)} a minute, and will fill "
            f"{first.pool.label} in about {duration_text(first.pool.free / rate(first))}.",
            evidence=tuple(
                f"On {h.pool.label} it grew by {mebibytes(rate(h) * history.growth_window)} in the last "
                f"{duration_text(history.growth_window)}, to {mebibytes(h.size)}; {mebibytes(h.pool.free)} are free."
                for h in held
            ),
            fix=_growth_fix(first.process),
        )


def _growth_fix(process: Process) -> str:
    advice = "Save a checkpoint, then look for something that is kept from step to step."
    if process.framework == "pytorch":
        return step(f"{advice} Often it is a tensor with its graph:", "total_loss += loss.item()  # not += loss")
    if process.framework == "tensorflow":
        return step(f"{advice} Often it is a model built in a loop:", "tf.keras.backend.clear_session()")
    return advice
