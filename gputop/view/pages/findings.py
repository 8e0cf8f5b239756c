"""Every finding in full."""

from collections.abc import Iterator

from gputop.base.text import counted
from gputop.view.pages.document import Document, finding_passages
from gputop.view.parts.alerts import Passage, alerts_of

MOST_SHOWN = 200


class FindingsPage(Document):
    def passages(self, width: int) -> Iterator[Passage]:
        found = alerts_of(self.state.snapshots)
        title = counted(len(found), "finding") if found else "No findings."
        if len(found) > 1:
            title += f", of which these are the worst {MOST_SHOWN}" if len(found) > MOST_SHOWN else ", the worst first"
        yield Passage([[(title, "strong")]])
        yield from finding_passages(found[:MOST_SHOWN], width)
