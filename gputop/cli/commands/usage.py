"""`gputop usage`: the GPU-hours that were held, worked and idle."""

import time
from collections.abc import Iterator, Mapping

from gputop.base.text import printable
from gputop.base.units import DAY
from gputop.cli.options import option
from gputop.cli.period_options import PeriodOptions
from gputop.cli.result import Table
from gputop.cli.sources import filters_of, open_job_history, open_lab
from gputop.config import Config
from gputop.output.history import period_text
from gputop.output.text import Style
from gputop.output.usage import coverage_sentences, usage_text
from gputop.past.accounts.coverage import RecordedTime
from gputop.past.accounts.days import Days
from gputop.past.accounts.tables import Row
from gputop.past.accounts.usage import GROUP_KEYS, recorded_times, usage_keys, usage_of, usage_rows

USUAL_SECONDS = 30 * DAY


class Options(PeriodOptions, frozen=True):
    USAGE = "gputop usage [--by user|gpu|host|day] [options]   (of the last 30 days)"

    by: str = option("--by", default="user", choices=GROUP_KEYS, help="what a row is (user)")


class Usage(Table, frozen=True):
    groups: list[Row]
    by: str
    period: tuple[float, float]
    recorded: Mapping[str, RecordedTime]
    origin: str
    has_several_stores: bool

    def rows(self) -> list[Row]:
        return self.groups

    def text(self, style: Style) -> str:
        period = period_text(*self.period)
        table = [f"GPU-hours {period}", "", usage_text(self.groups, self.by, style)] if self.groups else []
        footer = [*coverage_sentences(self.recorded, *self.period), f"Read from {self.origin}."]
        return "\n".join([*(table or [f"No use is recorded {period}."]), *footer])

    def caveats(self) -> Iterator[str]:
        if self.has_several_stores:
            yield f"read from {self.origin}"
        with_gaps = {host: each for host, each in self.recorded.items() if each.has_gaps}
        yield from map(printable, coverage_sentences(with_gaps, *self.period))


def run(options: Options, config: Config) -> Usage:
    since, until = period = options.start(USUAL_SECONDS), options.until or time.time()
    filters, days = filters_of(options), Days.here(since, until)
    if options.host:
        from gputop.past.lab.hosts import name_of
        from gputop.past.lab.usage import UsageQuestion

        question = UsageQuestion(since=since, until=until, filters=filters, days=days)
        machines, hosts = question.ask(open_lab(options, config))
        origin = name_of(hosts), False
    else:
        history = open_job_history(options, config)
        machines, origin = usage_of(history.read, since, until, filters, days), (history.name, len(history.paths) > 1)
    rows = usage_rows(machines, options.by)
    return Usage(usage_keys(options.by), rows, options.by, period, recorded_times(machines), *origin)
