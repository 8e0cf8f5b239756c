"""The rows of the table."""

from typing import NamedTuple

HEADING = "| Measure | gputop | nvitop, or as named | Ratio |\n| --- | ---: | ---: | ---: |"


class Row(NamedTuple):
    measure: str
    gputop: str
    peer: str = ""
    ratio: str = ""
    failed: bool = False

    def markdown(self):
        return f"| {self.measure} | {self.gputop} | {self.peer} | {self.ratio} |"


def compared(measure, form, ours, theirs):
    """`form` shows one figure, as "{:.2f} s" does."""
    return Row(measure, form.format(ours), form.format(theirs), f"{ours / theirs:.2f}" if theirs else "")
