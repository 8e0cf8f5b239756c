"""What a rule is, and what the user may change about it."""

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from gputop.model import Finding, Snapshot

if TYPE_CHECKING:
    from gputop.trends import History

Check = Callable[[Snapshot, "History", "RuleSettings"], Iterable[Finding]]


class Rule(Struct, frozen=True):
    id: str
    check: Check
    word: str = ""
    """What a GPU's state says while it holds."""
    after_seconds: float = 0
    """How long it waits before it speaks, unless the user says otherwise."""
    needs_watching: bool = False
    """Whether one snapshot can never show it."""
    rounds: tuple[int, int] = (1, 1)
    """For how many snapshots it must hold to be shown, and fail to go. Readings are not taken at one instant."""


def rule(id: str, **facts: Any) -> Callable[[Check], Rule]:
    return lambda check: Rule(id, check, **facts)


class RuleSettings(Struct, frozen=True):
    """The rules that the user has turned off, and the waits that the user has set."""

    disabled: frozenset[str] = frozenset()
    after_seconds: Mapping[str, float] = MappingProxyType({})

    def wait_of(self, rule: Rule) -> float:
        return self.after_seconds.get(rule.id, rule.after_seconds)
