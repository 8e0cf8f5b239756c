"""Makes other people's text harmless to a terminal, and measures, cuts and wraps it in terminal cells.

wcwidth gives the width of each letter. Its functions for whole strings are not used: their widths do not add up when
strings are joined, which the layout relies on, and its `wrap` takes seconds over one long word.
"""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

ELLIPSIS = "…"
EMOJI_STYLE = "\ufe0f"  # terminals disagree on whether it widens the letter before it

_NOT_PLAINLY_NARROW = "[^ -\u02ff…─-▟■▲▼≤]"


def printable(text: str) -> str:
    """Returns the text as one line of the same width, without the escapes and breaks that a terminal would obey."""
    if text.isprintable() and EMOJI_STYLE not in text:
        return text
    letters = text.replace(EMOJI_STYLE, "")
    return "".join(letter if letter.isprintable() else " " if letter.isspace() else "?" for letter in letters)


@lru_cache(maxsize=4096)
def letter_width(letter: str) -> int:
    if is_narrow(letter) or not letter.isprintable():  # `printable` puts one letter in its place
        return 1
    from wcwidth import wcwidth  # its tables take longer to load than a snapshot takes

    return wcwidth(letter)


def is_narrow(text: str) -> bool:
    """Whether every terminal gives each letter of the text one cell."""
    return text.isascii() or not re.search(_NOT_PLAINLY_NARROW, text)


def width(text: str) -> int:
    return len(text) if is_narrow(text) else sum(map(letter_width, text))


def head(text: str, cells: int) -> str:
    """Returns the longest start of the text that fits into so many cells."""
    if is_narrow(text):
        return text[: max(cells, 0)]
    for count, letter in enumerate(text):
        cells -= letter_width(letter)
        if cells < 0:
            return text[:count]
    return text


def clip(text: str, cells: int) -> str:
    """Returns the text, or as much of it as fits before an ellipsis."""
    if cells <= 0:
        return ""
    if text.isascii() and len(text) <= cells:
        return text
    return text if len(head(text, cells)) == len(text) else head(text, cells - 1) + ELLIPSIS


def clip_middle(text: str, cells: int) -> str:
    """Shortens the text with an ellipsis in its middle, since names often differ only at their end."""
    if width(text) <= cells:
        return text
    if cells < 5:
        return clip(text, cells)
    end = head(text[::-1], cells // 2)[::-1]
    return head(text, cells - 1 - width(end)) + ELLIPSIS + end


def distinguishing_width(names: Collection[str], usual: int, most: int = 40) -> int:
    """Returns how wide a column must be for `clip_middle` to keep these names apart."""
    longest = max(map(width, names), default=0)
    widths = range(min(usual, longest), min(longest, most) + 1)
    return next((cells for cells in widths if len({clip_middle(name, cells) for name in names}) == len(names)), most)


def wrap(text: str, cells: int) -> list[str]:
    """Breaks the text into lines, at spaces where possible. Nothing but those spaces is lost."""
    lines = []
    while len(line := head(text[: 4 * cells], cells) or text[:1]) < len(text):
        space = text.rfind(" ", 1, len(line) + 1)
        lines.append(text[:space] if space > 0 else line)
        text = text[space + 1 :] if space > 0 else text[len(line) :]
    return [*lines, text]


def listed(items: Iterable[object]) -> str:
    """Joins the items as in 'a, b and c'."""
    *others, last = [str(item) for item in items] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"
