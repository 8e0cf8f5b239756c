"""One reading over time, kept small enough to have one for every process."""

from msgspec import Struct

GAP = 255
TRACE_STEPS = 300

Trace = bytes
"""One value from 0 to 100 for each step of time, oldest first, or GAP."""


class TraceUpdate(Struct, frozen=True):
    """Adds one snapshot to traces, by how far the clock has moved. A step that unbroken watching skips is no gap."""

    new_steps: int
    samples_in_step: int
    is_unbroken: bool

    def add(self, trace: Trace, value: float | None) -> Trace:
        """Returns the trace with one more reading. Its last value is the mean of its step so far."""
        level = GAP if value is None else round(value) if 0 <= value <= 100 else 100 if value > 0 else 0
        if not trace:
            return bytes([level])
        if self.new_steps:
            skipped = [level if self.is_unbroken and self.new_steps <= 2 else GAP] * (self.new_steps - 1)
            return (trace + bytes([*skipped, level]))[-TRACE_STEPS:]
        if level in (GAP, trace[-1]):
            return trace
        mean = level if trace[-1] == GAP else trace[-1] + (level - trace[-1]) / self.samples_in_step
        return trace[:-1] + bytes([round(mean)])


def resampled(trace: Trace, step_seconds: float, new_step_seconds: float, seconds_on: float) -> Trace:
    """Returns the trace at another pace, with its last value carried on for `seconds_on`."""
    count = min(int((len(trace) * step_seconds + seconds_on) / new_step_seconds), TRACE_STEPS) if trace else 0
    ages = (max(back * new_step_seconds - seconds_on, 0) // step_seconds for back in reversed(range(count)))
    return bytes(trace[max(len(trace) - 1 - int(age), 0)] for age in ages)
