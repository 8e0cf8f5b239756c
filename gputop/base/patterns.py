"""Regular expressions that most starts never need. Each takes half a millisecond to compile."""

import re
from typing import Any, AnyStr, cast


class _Lazy:
    def __init__(self, source: Any, flags: int) -> None:
        self._arguments = source, flags

    def __getattr__(self, name: str) -> Any:
        attribute = vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return attribute


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """As `re.compile`, but on first use."""
    return cast("re.Pattern[AnyStr]", _Lazy(source, flags))
