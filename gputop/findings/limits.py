"""What the user may change about the rules."""

from typing import NamedTuple


class Limits(NamedTuple):
    disabled: frozenset[str] = frozenset()
