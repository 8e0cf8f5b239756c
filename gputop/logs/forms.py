"""A form of line that programs print, and the figures in a line that has it."""

import re
from collections.abc import Iterable
from functools import cache

from msgspec import Struct

LONGEST_LINE = 1000
"""Only so many letters of a line are looked at, so that no pattern can take long."""


class Form(Struct, frozen=True):
    """The named groups of `pattern` are the figures. It is written in lower case, and is compiled only once a line
    has one of the `hints`."""

    name: str
    hints: tuple[str, ...]
    pattern: str

    def search(self, line: str) -> re.Match[str] | None:
        """Looks into a line that has been through `folded`."""
        for hint in self.hints:
            if hint in line:
                return _compiled(self.pattern).search(line)
        return None


def folded(line: str) -> str:
    """Returns the start of a line in lower case, with each letter where it was."""
    return line[:LONGEST_LINE].replace("İ", "I").lower()


def first_match(forms: Iterable[Form], line: str) -> tuple[Form, re.Match[str]] | None:
    for form in forms:
        if match := form.search(line):
            return form, match
    return None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
