"""`gputop` with no command: the dashboard, one snapshot, or a stream of them."""

import os
from argparse import BooleanOptionalAction
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Any

from gputop.base.choices import GROUPINGS
from gputop.base.errors import UsageError
from gputop.base.terminal import is_capable_terminal
from gputop.cli import status, values
from gputop.cli.options import FILTERS, SOURCES, SharedOptions, option, switch
from gputop.cli.result import Result, print_result
from gputop.cli.sources import filters_of, open_monitor
from gputop.collect.sampling_options import SamplingOptions
from gputop.config import Config
from gputop.sources.stacks_variable import with_stacks_asked_for

if TYPE_CHECKING:
    from gputop.monitor import Observation
    from gputop.output.text import Style


class Options(SharedOptions, frozen=True):
    TAKES = ("interval", "store", *SOURCES, *FILTERS)

    once: bool = switch("-1", "--once", help="print one snapshot and exit")
    compact: bool = switch("-c", "--compact", help="print one line a GPU, with who is on it, and exit")
    json: bool = switch("--json", help="print JSON: one document a line, each interval")
    count: int | None = option("--count", type=values.positive, metavar="N", help="with --json, stop after N snapshots")
    group: str | None = option("--group", choices=GROUPINGS, help="how processes are grouped")
    ascii: bool | None = option("--ascii", action=BooleanOptionalAction, help="draw with ASCII only")
    read_only: bool | None = option("--read-only", action=BooleanOptionalAction, help="never send a signal")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.allow_one_of("json", "compact")
        if self.count and not self.is_stream:
            raise UsageError("--count goes only with a stream of --json")

    @property
    def is_stream(self) -> bool:
        return self.json and not self.once


class Snapshots(Result, frozen=True):
    """One snapshot of each host. A recorded one is printed as the JSON that it was read from."""

    observations: Sequence["Observation"]
    recorded: Sequence[Mapping[str, Any] | None]
    options: Options

    def documents(self) -> list[object]:
        return [document or each.snapshot for each, document in zip(self.observations, self.recorded, strict=True)]

    def text(self, style: "Style") -> str:
        if not self.options.compact:
            from gputop.output.text import observation_text

            grouping = self.options.group or "none"
            return "\n\n".join(observation_text(each, style, grouping) for each in self.observations)
        from gputop.output.compact import compact_text

        columns = os.environ.get("COLUMNS", "")[:4]  # as under `watch`, which gives its commands a pipe
        width = int(columns) if columns.isdecimal() else 0
        return compact_text(self.observations, style._replace(width=width or style.width))


def run(options: Options, config: Config) -> Result:
    filters = filters_of(options)
    prints = options.once or options.json or options.compact
    if not prints and os.isatty(0) and os.isatty(1) and is_capable_terminal():
        from gputop.cli.dashboard import dashboard

        return dashboard(options, config, filters)
    sampling = with_stacks_asked_for(SamplingOptions()) if options.is_stream else SamplingOptions(rates=False)
    monitor, has_gpus = open_monitor(options, config, sampling), False
    with closing(monitor.source):
        stream = monitor.watch(first_wait_seconds=options.timeout)
        rounds = islice(stream, options.count) if options.is_stream else [monitor.observe(options.timeout)]
        for number, observations in enumerate(rounds):
            if number and monitor.source.has_ended:
                break
            if number == 0:
                filters.check([each.snapshot for each in observations])
            shown = [each.filtered(filters) for each in observations]
            recorded = [monitor.document_of(each.snapshot) for each in shown]
            indents = options.once and len(shown) == 1 and os.isatty(1)
            print_result(Snapshots(shown, recorded, options, indents=indents), options)
            has_gpus = has_gpus or any(each.snapshot.gpus for each in observations)
            if not has_gpus and monitor.source.keeps_pace:  # a recording may have some later
                break
    return Result(status=status.OK if has_gpus else status.NO_SNAPSHOT)
