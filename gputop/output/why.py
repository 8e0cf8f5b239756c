"""What `gputop why` prints."""

from collections.abc import Sequence

from gputop.model.verdict import Verdict
from gputop.output.text import Style, unwrapped_code
from gputop.view.draw.ink import Line
from gputop.view.parts.verdicts import in_full


def verdicts_text(verdicts: Sequence[Verdict], host: str | None, style: Style) -> str:
    """`host` is given only where there are several."""
    blocks = [unwrapped_code(in_full(verdict, style.prose_width)) for verdict in verdicts]
    lines: list[Line] = [line for block in blocks for line in ([], *block)][1:] or [[("No job is on a GPU.", "plain")]]
    return style.text([[(host, "accent")], *lines] if host else lines)
