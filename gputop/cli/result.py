"""What a command returns, and how that is printed as text, JSON or CSV."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from gputop.base.messages import complain, say
from gputop.cli.options import SharedOptions
from gputop.cli.status import OK

if TYPE_CHECKING:
    from gputop.output.text import Style


class Result(Struct, frozen=True, kw_only=True):
    """A command's answer. This base prints nothing but its `error`, which is one line on standard error."""

    status: int = OK
    error: str | None = None
    indents: bool = False
    """Whether its JSON is laid out for a person to read."""

    def text(self, style: "Style") -> str:
        return ""

    def documents(self) -> Sequence[object]:
        """What `--json` prints, one on each line."""
        return []

    def caveats(self) -> Iterable[str]:
        """What the text says and JSON or CSV has no place for. Beside those, it goes to standard error."""
        return []


class Table(Result, frozen=True):
    """A result that is rows with these keys: one JSON array, or CSV."""

    keys: Sequence[str]

    def rows(self) -> Iterable[Mapping[str, Any]]:
        raise NotImplementedError


class Plain(Result, frozen=True):
    """A result that is the same text in every style."""

    lines: str

    def text(self, style: "Style") -> str:
        return self.lines


def print_result(result: Result, options: SharedOptions) -> None:
    if options.json or options.csv:
        _print_data(result, is_json=options.json)
        for caveat in result.caveats():
            say(caveat)
    elif type(result) is not Result:  # which has no text, and need not load the screens
        from gputop.output.text import style_of

        if text := result.text(style_of(sys.stdout, ascii_only=bool(options.ascii))):
            print(text, flush=True)
    if result.error:
        complain(result.error)


def _print_data(result: Result, *, is_json: bool) -> None:
    """A table is written row by row, since all its rows at once can take more memory than what they are made from."""
    from gputop.formats.to_json import json_text

    if not isinstance(result, Table):
        sys.stdout.writelines(json_text(each, indented=result.indents) + "\n" for each in result.documents())
    elif is_json:
        sys.stdout.write("[")
        sys.stdout.writelines(("," if number else "") + json_text(row) for number, row in enumerate(result.rows()))
        sys.stdout.write("]\n")
    else:
        from gputop.output.history import write_csv

        write_csv(result.rows(), result.keys, sys.stdout)
    sys.stdout.flush()
