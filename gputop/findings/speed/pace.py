"""Tells whether a job kept its pace through the window. Means say little about one that did not."""

from collections.abc import Sequence
from itertools import groupby

from gputop.findings.speed.measures import JobUsage, ProcessUsage, known
from gputop.findings.speed.on_gpu import spinning_readings

PAUSE_POINTS = 15  # a steady job's share varies by less
PAUSE_SHARE = 0.5  # of its highest share: below this, the job pauses
RECURRING_PHASES = 4  # work and pause have then each been seen twice
CHANGE_POINTS = 50  # between the first and the last third of the window: more than recurring pauses explain
SHORTEST_THIRD = 5  # fewer readings can lie wholly within one of those pauses
HALT_READINGS = 3  # fewer can be the gap between two steps


def changed_pace(usage: ProcessUsage) -> bool:
    """Whether it paused or changed its work once, so that the window does not show how often that happens."""
    # On a shared card, a process's share is a mean over many seconds, which hides a pause.
    shares = known(gpu.load_percent for gpu in usage.card.readings) if usage.neighbours else usage.shares
    if not shares or max(shares) - min(shares) < PAUSE_POINTS:
        return False
    phases = len(list(groupby(share < PAUSE_SHARE * max(shares) for share in shares)))
    third = len(shares) // 3
    drift = abs(sum(shares[:third]) - sum(shares[-third:])) / third if third >= SHORTEST_THIRD else 0
    return 1 < phases < RECURRING_PHASES or drift > CHANGE_POINTS


def readings_since_halt(job: JobUsage) -> int:
    """For how many readings a job that worked at first has only spun, or run nothing. It is 0 for any other job."""
    spinning = (_final_run(spinning_readings(rank.card)) for rank in job.ranks if not rank.neighbours)
    resting = (_final_run([share == 0 for share in rank.shares]) for rank in job.working)
    has_worked = any(share >= PAUSE_POINTS for rank in job.working for share in rank.shares)
    count = max(*spinning, min(resting) if has_worked else 0, 0)
    return count if count >= HALT_READINGS else 0


def _final_run(flags: Sequence[bool]) -> int:
    """How many of the last flags are set, if all before them are not and there are some before them."""
    count = sum(flags)
    return count if count < len(flags) and all(flags[len(flags) - count :]) else 0
