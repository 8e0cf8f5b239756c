"""Keeps findings from flickering when the readings behind them do."""

from collections.abc import Hashable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gputop.findings.diagnosis import RULES, worst_first
from gputop.findings.growth import memory_growth
from gputop.model import Finding, Snapshot


class _Streak(Struct, frozen=True):
    """For how many rounds a finding has been found, and for how many it has been missing since."""

    finding: Finding
    found: int
    missed: int
    is_shown: bool


class FlickerFilter:
    """Shows one host's findings once they have lasted a few rounds, and keeps them for a few after they are gone.

    What the first snapshot finds is shown at once, since there may be no second.
    """

    def __init__(self, rounds_per_growth_slice: int = 1) -> None:
        self._rounds = {name: rule.rounds for name, rule in RULES.items()}
        self._rounds[memory_growth.id] = 1, rounds_per_growth_slice
        self._streaks: dict[Hashable, _Streak] | None = None

    def apply(self, found: Sequence[Finding], snapshot: Snapshot) -> tuple[Finding, ...]:
        before = self._streaks
        streaks: dict[Hashable, _Streak] = {}
        for finding in found:
            old = (before or {}).get(finding.key)
            rounds = old.found + 1 if old else 1
            is_shown = before is None or bool(old and old.is_shown) or rounds >= self._rounds[finding.id][0]
            streaks[finding.key] = _Streak(finding, rounds, 0, is_shown)
        for key, old in (before or {}).items():
            # One miss does not undo the count toward showing it.
            lingers = old.missed + 1 < (self._rounds[old.finding.id][1] if old.is_shown else 2)
            if key not in streaks and lingers and _subject_remains(old.finding, snapshot):
                streaks[key] = replace(old, missed=old.missed + 1)
        self._streaks = streaks
        return worst_first(streak.finding for streak in streaks.values() if streak.is_shown)


def _subject_remains(finding: Finding, snapshot: Snapshot) -> bool:
    if finding.pid is None:
        return True
    if finding.gpus:
        return any(process.pid == finding.pid for _, process in snapshot.placements())
    return any(bystander.process.pid == finding.pid for bystander in snapshot.bystanders)
