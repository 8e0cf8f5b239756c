"""Puts the dashboard together."""

import sys
from argparse import Namespace

from gputop.filters import Filters
from gputop.monitor import Monitor
from gputop.tui import run_dashboard
from gputop.tui.feed import Feed
from gputop.view.board import Board
from gputop.view.dashboard import Dashboard
from gputop.view.look import Look


def dashboard(monitor: Monitor, filters: Filters, options: Namespace) -> int:
    feed, board = Feed(monitor, filters), Board(read_only=options.read_only)
    if monitor.source.is_this_machine:
        from gputop.collect.inspector import Inspector

        board.machine = Inspector(on_answer=lambda: board.redraw())
    return run_dashboard(Dashboard(board), feed, Look.of(sys.stdout, ascii_only=options.ascii))
