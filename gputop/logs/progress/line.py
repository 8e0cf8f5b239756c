"""What one line says of a job's progress."""

import re
from collections.abc import Iterable

from msgspec import Struct

from gputop.base.units import DAY, HOUR, MINUTE
from gputop.logs.forms import Form, first_match, folded
from gputop.logs.progress import forms

FEWEST_STEPS = 20
"""A plain line with a smaller total and no loss more likely counts the stages of a script."""
NEARLY_DONE = 0.9
NEAR_LETTERS = 40

_SECONDS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1, "": 1}
_PREFIXES = {"u": 1e-6, "m": 1e-3}
_MULTIPLES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}


class Line(Struct, frozen=True):
    """The figures of one line. `mark` is a part of it that the earlier lines of the same bar or loop have too."""

    step: int | None = None
    total: int | None = None
    epoch: int | None = None
    epochs: int | None = None
    loss: float | None = None
    norm: float | None = None
    rate: float | None = None
    elapsed: float | None = None
    left: float | None = None
    run_left: float | None = None
    """The time left of all epochs, where that is what it prints."""
    clock: float | None = None
    """When it was printed, in seconds since midnight."""
    is_bar: bool = False
    is_one_epoch: bool = False
    """Whether its total is known to be that of an epoch, though the line does not say which."""
    counts_epochs: bool = False
    says_training: bool = False
    is_other_work: bool = False
    is_boundary: bool = False
    mark: str = ""

    @property
    def loop(self) -> tuple[bool, bool, int | None]:
        """What the lines of one bar or loop have in common."""
        return self.is_bar, self.step is None, self.total

    @property
    def is_nearly_done(self) -> bool:
        return bool(self.total and (self.step or 0) >= NEARLY_DONE * self.total)

    def leads_to(self, later: "Line") -> bool:
        """Whether a later line of its loop is no further back."""
        return (self.epoch or 0, self.step or 0) <= (later.epoch or 0, later.step or 0)


def read_line(text: str) -> Line | None:
    """Returns None for a line that says nothing of progress."""
    line = folded(text)
    if forms.BOUNDARY.search(line):
        return Line(is_boundary=True)
    if found := first_match(forms.BARS, line):
        return _bar(text, line, found[1], is_keras=found[0].name.startswith("Keras"))
    if forms.TRAINER.search(line):
        return Line(loss=_value(_loss(line)), norm=_value(forms.NORM.search(line)), says_training=True, mark="{'loss'")
    if "loss" in line or "epoch" in line or ("/" in line and ("step" in line or "iter" in line or "batch" in line)):
        return _plain(text, line)
    return None


def _bar(text: str, line: str, match: re.Match[str], *, is_keras: bool) -> Line:
    label, figures = line[: match.start()], match.groupdict()
    epoch = _epoch(label)
    loss = _value(_loss(line) or epoch)
    mark = text[match.end("step") : match.end("total" if figures.get("total") else "step") + 2]
    if word := _other_work(_blanked(forms.FIGURE, label), is_chore=loss is None):
        name = text[word.start() : label.rfind(":") + 1]
        return Line(is_other_work=True, mark=name or mark)
    # Keras draws the same bar for `predict`, only without a loss.
    if loss is None and (is_keras or any(unit in line for unit in forms.OTHER_UNITS)):
        return Line(is_other_work=True, mark="" if is_keras and "loss" in line else mark)
    step, total = _count(figures["step"]), _count(figures.get("total"))
    says_epoch = "epoch" in label and "batch" not in label and "step" not in label
    number, epochs = _epoch_numbers(epoch)
    return Line(
        step,
        total,
        number,
        epochs,
        loss,
        _value(forms.NORM.search(line)),
        _rate((forms.BAR_RATE, *forms.RATES), line[match.end("step") :]),
        _seconds(figures.get("elapsed")),
        0 if step == total else _seconds(figures.get("left")),
        is_bar=True,
        is_one_epoch=is_keras,
        counts_epochs="epoch/s" in line or "s/epoch" in line or (says_epoch and _counts(step, total, number, epochs)),
        says_training=loss is not None or says_epoch or "train" in label,
        mark=mark,
    )


def _other_work(words: str, *, is_chore: bool = True) -> re.Match[str] | None:
    return forms.VALIDATION.search(words) or (forms.CHORES.search(words) if is_chore else None)


def _counts(step: int | None, total: int | None, epoch: int | None, epochs: int | None) -> bool:
    """Whether a bar whose description speaks of epochs counts those, and not the batches of one."""
    return epoch is None or (epochs == total and abs(epoch - (step or 0)) <= 1)


def _plain(text: str, line: str) -> Line | None:
    loss, epoch, found = _loss(line), _epoch(line), first_match(forms.LINES, line)
    match = found[1] if found else None
    if not (first := min(filter(None, (match, epoch, loss)), key=re.Match.start, default=None)):
        return None
    if _is_other_line(line, first.start(), loss):
        return None
    figures = match.groupdict() if match else {}
    step, total = _count(figures.get("step")), _count(figures.get("total"))
    number, epochs = _epoch_numbers(match if figures.get("epoch") else epoch)
    value, norm, clock = _value(loss), _value(forms.NORM.search(line)), _clock(line[: first.start()])
    if match and step is not None and (loss or (total and (epoch or total >= FEWEST_STEPS))):
        left = forms.LEFT.search(line)
        start, end = (match.end("step"), match.end("total") + 1) if total else (match.start(), match.start("step"))
        return Line(
            step,
            total if total and step <= total else None,
            number,
            epochs,
            value,
            norm,
            _rate(forms.RATES, line),
            left=_seconds(left["left"]) if left else None,
            run_left=_seconds(figures.get("run_left")),
            clock=clock,
            says_training=bool(loss or epoch),
            mark=text[start:end] if loss and end - start > 2 else "",
        )
    is_heading = epoch is not None and (epochs or line.strip(" :-=*#[]") == epoch[0])
    if is_heading or (loss and (epoch or forms.LOSS.search(line))):
        return Line(None, None, number, epochs, value, norm, clock=clock, says_training=epoch is not None)
    return None


def _is_other_line(line: str, start: int, loss: re.Match[str] | None) -> bool:
    """Goes by the words before its figures, and by those before its loss unless that is named as training's."""
    words = _blanked(forms.PATH, line)
    if _other_work(words[max(start - NEAR_LETTERS, 0) : start]):
        return True
    if loss and loss[0].startswith("train"):
        return False
    return bool(forms.VALIDATION.search(words[start : loss.start() if loss else None]))


def _blanked(form: Form, line: str) -> str:
    """Puts spaces in the place of words that say nothing of what the line counts."""
    match = form.search(line)
    return line[: match.start()] + " " * len(match[0]) + line[match.end() :] if match else line


def _loss(line: str) -> re.Match[str] | None:
    found = first_match(forms.LOSSES, line) if "loss" in line else None
    return found[1] if found else None


def _epoch(line: str) -> re.Match[str] | None:
    found = first_match(forms.EPOCHS, line)
    return found[1] if found else None


def _epoch_numbers(match: re.Match[str] | None) -> tuple[int | None, int | None]:
    figures = match.groupdict() if match else {}
    epoch, epochs = _count(figures.get("epoch")), _count(figures.get("epochs"))
    return epoch, epochs if epochs and (epoch or 0) <= epochs else None


def _value(match: re.Match[str] | None) -> float | None:
    return float(match["value"]) if match and "value" in match.re.groupindex else None


def _rate(rates: Iterable[Form], line: str) -> float | None:
    found = first_match(rates, line)
    figures = found[1].groupdict() if found else {}
    if figures.get("rate"):
        return float(figures["rate"]) or None
    seconds = float(figures.get("time") or 0) * _PREFIXES.get(figures.get("unit", ""), 1)
    return 1 / seconds if seconds else None


def _clock(line: str) -> float | None:
    match = forms.STAMP.search(line)
    return _seconds(match["clock"].replace(",", ".")) if match else None


def _count(text: str | None) -> int | None:
    if not text:
        return None
    return round(min(float(text.rstrip("kmgt").replace(",", "")) * _MULTIPLES.get(text[-1], 1), 1e15))


def _seconds(text: str | None) -> float | None:
    """Reads '1:02:03', '2 days, 1:02:03', '02:03', '1h 2m' or '8.8s'."""
    if not text:
        return None
    parts = re.findall(r"(\d+(?:\.\d+)?) ?([dhms]?)", text)
    bare = [float(number) for number, unit in reversed(parts) if not unit]
    with_units = sum(float(number) * _SECONDS[unit] for number, unit in parts if unit)
    return with_units + sum(number * scale for number, scale in zip(bare, (1, MINUTE, HOUR), strict=False))
