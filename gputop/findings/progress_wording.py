"""How a job's progress, or a server's load, is said, on every screen."""

from functools import lru_cache

from gputop.base.text import counted
from gputop.base.units import DAY, HOUR, MINUTE, duration_text
from gputop.model.progress import Progress
from gputop.model.serving import Serving


@lru_cache(maxsize=64)  # with many jobs, a row is drawn several times before its log is read again
def progress_text(progress: Progress | Serving, cells: int | None = None) -> str:
    """Says it in a sentence, or in the longest short form that fits into so many cells, which may be none."""
    if cells is not None:
        forms = _short_loads(progress) if isinstance(progress, Serving) else _short_forms(progress)
        return next((form for form in forms if len(form) <= cells), "")
    if isinstance(progress, Serving):
        return _load(progress)
    rate, loss = progress.steps_per_second, progress.loss
    parts = (
        _place(progress),
        None if progress.stands_still or not rate else _rate(rate),
        _not_finite(progress) or (None if loss is None else f"loss {loss:.4g}"),
    )
    facts = ", ".join(filter(None, parts))
    outlook = outlook_text(progress)
    return " ".join(f"{each[0].upper()}{each[1:]}." for each in (facts, outlook) if each)


def outlook_text(progress: Progress) -> str | None:
    """Says when it should end, or why that is not known although its bar has an end."""
    if progress.stands_still:
        return f"its figures have not changed for {duration_text(progress.age_seconds or 0)}"
    if progress.seconds_left is None:
        return None
    subject = "this epoch" if progress.ends_with_epoch else "it"
    return f"{subject} should end in {_time_left(progress.seconds_left)}"


def _place(progress: Progress) -> str:
    step, epoch = _of("step", progress.step, progress.total_steps), _of("epoch", progress.epoch, progress.total_epochs)
    place = " in ".join(filter(None, (step, epoch)))
    if progress.percent is None:
        return place
    return f"{place}, {int(progress.percent)}% {'of the epoch' if progress.ends_with_epoch else 'done'}"


def _of(noun: str, count: int | None, total: int | None) -> str:
    return "" if count is None else f"{noun} {count:,}" + (f" of {total:,}" if total else "")


def _rate(rate: float) -> str:
    if rate <= 1:
        return f"{_three_digits(1 / rate)} s a step"
    return f"{_three_digits(rate)} steps a second"


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _not_finite(progress: Progress) -> str | None:
    return progress.not_finite and f"the {progress.not_finite} is not finite"


def _time_left(seconds: float) -> str:
    minutes = round(seconds / MINUTE)
    if seconds < MINUTE:
        return "under a minute"
    if seconds >= 2 * DAY:
        return f"about {counted(round(seconds / DAY), 'day')}"
    hours, minutes = divmod(minutes, 60) if seconds < 10 * HOUR else (round(seconds / HOUR), 0)
    return " ".join(["about", *([f"{hours} h"] if hours else []), *([f"{minutes} min"] if minutes else [])])


def _short_forms(progress: Progress) -> list[str]:
    if progress.not_finite:
        return ["loss is NaN" if progress.not_finite == "loss" else "grad is NaN", "NaN"]
    if progress.percent is not None:
        share = f"{int(progress.percent)}%"
        places = [f"epoch {share}", f"ep {share}"] if progress.ends_with_epoch else [share]
    elif progress.step is not None:
        places = [f"step {progress.step:,}", f"step {progress.step // 1000}k"][: 1 + (progress.step >= 10_000)]
    elif progress.epoch is not None:
        places = [f"epoch {progress.epoch}"]
    else:
        return [] if progress.loss is None or progress.stands_still else [f"loss {progress.loss:.3g}"]
    if progress.stands_still:
        return [*(f"{place}, still" for place in places), "still"]
    if progress.seconds_left is None:
        return places
    left = _short_time(progress.seconds_left)
    forms = [form for place in places for form in (f"{place} {left} left", f"{place} {left}")]
    return forms + places if progress.percent is not None else [forms[0], f"{left} left", left]


def _short_time(seconds: float) -> str:
    """Has at most four letters. Seconds would redraw every row every second."""
    if seconds < 99.5 * MINUTE:
        return "<1m" if seconds < MINUTE else f"{seconds / MINUTE:.0f}m"
    amount, letter = (seconds / HOUR, "h") if seconds < 2 * DAY else (seconds / DAY, "d")
    return f"{amount:.{1 if amount < 9.95 else 0}f}{letter}"


def _load(serving: Serving) -> str:
    running, waiting, cache, rate = serving.running, serving.waiting, serving.cache_percent, serving.tokens_per_second
    parts = (
        None if running is None else f"{counted(running, 'request')} running",
        None if waiting is None else f"{waiting:,} waiting",
        None if cache is None else f"KV cache {cache:.0f}% full",
        None if rate is None else f"{_three_digits(rate)} tokens a second",
    )
    facts = ", ".join(filter(None, parts))
    return facts and f"{facts}."


def _short_loads(serving: Serving) -> list[str]:
    """A queue matters more than the rate."""
    rate, waiting = serving.tokens_per_second, serving.waiting
    if rate is None or not (rate or serving.running):
        rates = [] if serving.running is None else [f"{serving.running} running"]
    else:
        rates = [f"{_short_count(rate)} tok/s", f"{_short_count(rate)} t/s"]
    if not waiting:
        return rates
    count = _short_count(waiting)
    return [*(f"{each} {count} wait" for each in rates), f"{count} waiting", f"{count} wait", f"+{count}"]


def _short_count(count: float) -> str:
    return f"{count:.0f}" if count < 999.5 else f"{count / 1000:.{1 if count < 9950 else 0}f}k"
