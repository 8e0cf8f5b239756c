"""What one test of a job's readings concludes."""

from typing import NamedTuple

from gputop.model.verdict import VerdictId

BUSY_PERCENT = 85
"""A GPU that works so much of the time is not being kept waiting."""


class Limit(NamedTuple):
    """`point` goes on from the job's name."""

    id: VerdictId
    point: str
    evidence: tuple[str, ...]
    fix: str | None
    is_sure: bool = True
    speedup: float | None = None

    def doubted(self, *reasons: str) -> "Limit":
        return self._replace(is_sure=False, evidence=(*self.evidence, *reasons))
