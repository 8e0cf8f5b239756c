"""What the user may change about the rules."""

from collections.abc import Mapping
from typing import NamedTuple

AFTER_SECONDS = {"idle-holder": 600, "memory-growth": 300, "cpu-fallback": 30}


class Limits(NamedTuple):
    disabled: frozenset[str] = frozenset()
    after_seconds: Mapping[str, float] = AFTER_SECONDS
    """For the findings that wait before they speak."""
