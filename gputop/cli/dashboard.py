"""Puts the dashboard together."""

import sys
from argparse import Namespace
from contextlib import closing

from gputop.cli.sources import open_source
from gputop.config import Config
from gputop.filters import Filters
from gputop.monitor import Monitor
from gputop.tui import run_dashboard
from gputop.tui.feed import Feed
from gputop.view.board import Board
from gputop.view.dashboard import Dashboard
from gputop.view.look import Look

KEEP_SECONDS = 4.5  # for limits, modes and error counts; scripts get each reading afresh


def dashboard(options: Namespace, config: Config, filters: Filters) -> int:
    flags = {name: value for name, value in vars(options).items() if name in Config._fields and value is not None}
    config = config._replace(**flags)
    with closing(open_source(options, keep_seconds=KEEP_SECONDS)) as source:
        feed = Feed(Monitor(source, config.limits, config.interval), filters)
        board = Board(read_only=config.read_only)
        if source.is_this_machine:
            from gputop.collect.inspector import Inspector

            board.machine = Inspector(on_answer=lambda: board.redraw())
        look = Look.of(sys.stdout, ascii_only=config.ascii)
        return run_dashboard(Dashboard(board, grouping=config.group), feed, look)
