"""The options that `jobs` and `usage` share."""

import math
import time
from typing import ClassVar

from gputop.base.errors import UsageError
from gputop.cli import values
from gputop.cli.options import FILTERS, SharedOptions, option


class PeriodOptions(SharedOptions, frozen=True):
    """The period whose accounts are read."""

    TAKES: ClassVar[tuple[str, ...]] = ("json", "csv", "ascii", "demo", "host", "store", *FILTERS)

    since: float | None = option(
        "--since", type=values.moment, metavar="MOMENT", help="the period's start: 90m, 7d, 03:10 or 2026-12-24"
    )
    until: float | None = option("--until", type=values.moment, metavar="MOMENT", help="the period's end (now)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.since is not None and self.until is not None and self.since > self.until:
            raise UsageError("--since is later than --until")

    def start(self, usual_seconds: float) -> float:
        """`--since`, or else so long before the period's end."""
        return min(self.until or math.inf, time.time()) - usual_seconds if self.since is None else self.since
