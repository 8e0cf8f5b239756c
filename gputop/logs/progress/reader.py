"""Follows a job's output, and keeps the figures of the loop that trains."""

from collections.abc import Sequence

from msgspec.structs import replace

from gputop.base.units import DAY
from gputop.logs.progress.line import Line, read_line
from gputop.logs.progress.loop import Loop
from gputop.logs.progress.losses import BAD_LOSSES, BAD_NORMS, LastValues, LossCurve
from gputop.logs.progress.rivals import encloses, is_side_pass
from gputop.logs.progress.skimming import last_of_each_loop, lines_after, telling
from gputop.model.progress import NotFinite, Progress

FIRST_LINES, LATER_LINES = 200, 50
"""How many lines are read from the end of the first feed and of each later one, not counting those that are skipped."""
EARLIER_LINES = 200
SCALER_STEPS = 50
"""With fp16, gradients overflow on purpose in the first steps, until the scaler has found its scale."""


class ProgressReader:
    """Takes the new lines of a job's streams, and says how far the job is."""

    def __init__(self) -> None:
        self._most_lines = FIRST_LINES
        self._epoch: tuple[int | None, int | None] = None, None
        """The epoch and the number of epochs, from a heading or an outer bar."""
        self._outer_total: int | None = None
        self._after_boundary = False
        self._begin_run()

    def feed(self, lines: Sequence[str], at: float) -> None:
        """Takes lines that were written by the Unix time `at`. The last may be unfinished, and may come again."""
        if not lines:
            return
        texts, loop = telling(lines), self._loop
        found = last_of_each_loop(texts, self._most_lines)
        for line, text in found:
            self._take(line, text, at)
        if found and found[0][0].is_boundary and not self._after_boundary:
            texts = lines_after(found[0][1], texts)
        if self._loop and self._loop is not loop:
            self._look_back(self._loop, texts, at)
        self._curve.add(texts)
        self._most_lines = LATER_LINES

    def progress(self, now: float) -> Progress | None:
        return self._loop.progress(now, self._loss.last, self._not_finite(self._loop)) if self._loop else None

    @property
    def losses(self) -> tuple[float, ...]:
        """A bounded number of the run's losses, spread evenly over the lines that were fed."""
        return self._curve.values()

    def _begin_run(self) -> None:
        self._loop: Loop | None = None
        self._loss, self._norm, self._curve = LastValues(BAD_LOSSES), LastValues(BAD_NORMS), LossCurve()

    def _not_finite(self, loop: Loop) -> NotFinite | None:
        if self._loss.stays_not_finite:
            return "loss"
        return "gradient norm" if self._norm.stays_not_finite and loop.done > SCALER_STEPS else None

    def _take(self, line: Line, text: str, at: float) -> None:
        if line.is_boundary:
            self._after_boundary = True
        elif line.step is not None:
            self._take_step(line, at)
        elif line.epoch is not None:
            self._take_epoch(line, at)
        self._loss.add(line.loss, line, text)
        self._norm.add(line.norm, line, text)
        has_only_losses = not self._loop or self._loop.line.step is self._loop.line.epoch is None
        if has_only_losses and line.loss is not None and (line.says_training or self._loss.is_full):
            self._loop = Loop(line, at)

    def _take_epoch(self, line: Line, at: float) -> None:
        # A line with a loss sums up its epoch, so the steps below it are those of the next.
        epoch, epochs = (line.epoch or 0) + (line.loss is not None), line.epochs or self._epoch[1]
        self._epoch = min(epoch, epochs or epoch), epochs
        if not self._loop or self._loop.line.step is None or self._after_boundary:
            self._follow(replace(line, epochs=epochs), at)

    def _take_step(self, line: Line, at: float) -> None:
        loop = self._loop if self._loop and self._loop.line.step is not None and not self._after_boundary else None
        rival = loop if loop and loop.line.loop != line.loop and not loop.line.counts_epochs else None
        is_outer = line.is_bar and not line.says_training and line.total and line.total == self._outer_total
        if line.counts_epochs or (rival and (is_outer or (line.step and encloses(line, rival.line)))):
            self._take_outer_bar(line)
            if not rival:
                self._follow(replace(line, epoch=None, epochs=None), at)
            elif rival.line.epoch is None:
                rival.line = replace(rival.line, epoch=max(line.step or 0, 1), epochs=line.total)
            return
        if rival and encloses(rival.line, line):
            self._take_outer_bar(rival.line)
            rival = None
        epoch, epochs = self._epoch
        if line.epochs is None and line.epoch in (None, epoch):
            line = replace(line, epoch=epoch, epochs=epochs)
        if not (rival and is_side_pass(line, rival.line, at - rival.changed_at, has_loss=self._loss.last is not None)):
            self._follow(line, at)

    def _take_outer_bar(self, line: Line) -> None:
        """Such a bar counts the epochs that are done."""
        epoch = (line.step or 0) + 1
        self._epoch, self._outer_total = (min(epoch, line.total or epoch), line.total), line.total

    def _follow(self, line: Line, at: float) -> None:
        old = self._loop.line if self._loop else None
        is_same = old is not None and old.loop == line.loop
        if old and self._after_boundary and not (is_same and old.leads_to(line)):
            self._begin_run()
        if self._loop and is_same:
            self._loop.advance(line, at)
        else:
            self._loop = Loop(line, at)
        self._after_boundary = False

    def _look_back(self, loop: Loop, texts: Sequence[str], at: float) -> None:
        """Starts a new loop from an earlier line of it, whose time of day gives a rate at once."""
        line = loop.line
        if line.is_bar or (line.clock is None and line.epoch is None):
            return
        alike = [text for text in texts if line.mark in text][-EARLIER_LINES:]
        for old in filter(None, map(read_line, (*alike[:2], *alike[-3:-1]))):
            if old.loop == line.loop and (old.epoch is None) == (line.epoch is None) and old.leads_to(line):
                ago = 0 if old.clock is None or line.clock is None else (line.clock - old.clock) % DAY
                self._loop = Loop(old, at - ago)
                self._loop.advance(line, at)
                self._loop.changed_at = at
                return
