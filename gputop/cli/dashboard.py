"""Puts the dashboard together."""

import sys
from argparse import Namespace
from contextlib import closing

from gputop.base.text import printable
from gputop.cli import status
from gputop.cli.sources import open_source
from gputop.collect.plan import SELDOM_SECONDS, Plan
from gputop.config import Config
from gputop.findings.source import unreadable
from gputop.model.filters import Filters
from gputop.monitor import Monitor
from gputop.tui import run_dashboard
from gputop.tui.feed import Feed
from gputop.view.dashboard import Dashboard
from gputop.view.draw.capabilities import Capabilities
from gputop.view.state import DashboardState


def dashboard(options: Namespace, config: Config, filters: Filters) -> int:
    flags = {name: value for name, value in vars(options).items() if name in Config._fields and value is not None}
    config = config._replace(**flags)
    options.interval = config.interval
    state, capabilities = (
        DashboardState(read_only=config.read_only),
        Capabilities.of(sys.stdout, ascii_only=config.ascii),
    )
    if options.replay:
        return _replay(options.replay, config, filters, state, capabilities)
    with closing(open_source(options, Plan(slow_seconds=SELDOM_SECONDS))) as source:
        feed = Feed(Monitor(source, config.limits, config.interval).watch(), filters)
        if source.is_this_machine:
            from gputop.collect.inspector import Inspector

            state.machine = Inspector(on_answer=lambda: state.redraw())
        return run_dashboard(Dashboard(state, config.group), feed, capabilities)


def _replay(path: str, config: Config, filters: Filters, state: DashboardState, capabilities: Capabilities) -> int:
    """A file that cannot be read will not get better, so no dashboard opens for it."""
    from gputop.formats import Unreadable
    from gputop.formats.recordings.reader import Recording
    from gputop.monitor.player import Player
    from gputop.output.text import snapshot_text, style_of
    from gputop.view.parts.timeline import Timeline

    recording = Recording(path)
    try:
        player = Player(recording, config.limits)
    except Unreadable as error:
        print(snapshot_text(unreadable(recording.name, str(error)), style_of(sys.stdout, ascii_only=config.ascii)))
        return status.NO_SNAPSHOT
    exit_status = run_dashboard(
        Dashboard(state, config.group, Timeline(player, state)), Feed(player.watch(), filters), capabilities
    )
    if recording.losses:
        status.say(printable(recording.losses))
    return exit_status
