"""What `gputop why --stack` adds: whole stacks, with the innermost call last as in a traceback."""

import re
from collections.abc import Iterator, Sequence

from gputop.base.text import clip, printable
from gputop.findings.wording import NOTEBOOK_CELL, on_nodes, some_of
from gputop.model.stacks import Call, StackGroup
from gputop.view.draw.lines import Line, gap, paragraph

MOST_NAMED = 6
LONGEST_PATH, LONGEST_NAME, LONGEST_CODE = 400, 100, 200
PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")


def stack_lines(groups: Sequence[StackGroup], cells: int) -> list[Line]:
    """Draws each stack below a heading. Paths are left for the terminal to wrap, so that they are copied whole."""
    lines: list[Line] = []
    for group in groups:
        lines += [[], *paragraph(_heading(group), cells, "strong", [gap(2)])]
        lines += [line for call in reversed(group.frames) for line in _call_lines(call)]
    return lines


def _heading(group: StackGroup) -> str:
    noun = ("Worker" if group.role == "worker" else "Pid") + "s" * (len(group.pids) > 1)
    names = [clip(printable(name), 40) for name in group.threads]
    others = f"thread{'s' * (len(names) > 1)} {some_of(names, MOST_NAMED)}" if names else "another thread"
    thread = "main thread" if group.is_main_thread else others
    pids = some_of([str(pid) for pid in group.pids], MOST_NAMED)
    return f"{noun} {pids}{on_nodes(group.hosts)}, {thread}, {group.share_percent:.0f}% of the time:"


def _call_lines(call: Call) -> Iterator[Line]:
    file = call.file
    for folder in PACKAGE_FOLDERS:
        file = file.rpartition(folder)[2]
    line = (
        f"line {call.line} of a cell"
        if re.search(NOTEBOOK_CELL, file)
        else f"{clip(printable(file), LONGEST_PATH)}:{call.line}"
    )
    text = f"{line}, in {clip(printable(call.function), LONGEST_NAME)}"
    yield [gap(4), (text, "plain" if call.is_own else "dim")]
    if call.code:
        yield [gap(8), (clip(printable(call.code), LONGEST_CODE), "accent")]
