"""Puts the dashboard together from the options and the configuration, and runs it."""

import shutil
import sys
import time
from contextlib import closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gputop.base.errors import DriverError, StoreError
from gputop.base.messages import complain
from gputop.cli import status
from gputop.cli.result import Plain, Result
from gputop.cli.sources import open_lab, open_monitor, open_stores
from gputop.collect.sampling_options import SELDOM_SECONDS, SamplingOptions
from gputop.collect.task import Task
from gputop.config import Config
from gputop.findings.source import unreadable
from gputop.model.filters import Filters
from gputop.tui import run_dashboard
from gputop.tui.sampling import SamplingThread
from gputop.view.dashboard import Dashboard
from gputop.view.draw.capabilities import Capabilities
from gputop.view.state import DashboardState

if TYPE_CHECKING:
    from gputop.cli.commands.show import Options
    from gputop.past.player import Archive
    from gputop.slurm.chosen import ChosenJobs

DRIVER_FAILS_SECONDS = 0.05  # one that finds GPUs can take far longer, and is not waited for
SLURM_SECONDS = 3


def dashboard(options: "Options", config: Config, filters: Filters) -> Result:
    options = replace(
        options,
        interval=options.interval or config.interval,
        ascii=config.ascii if options.ascii is None else options.ascii,
    )
    state = DashboardState(read_only=config.read_only if options.read_only is None else options.read_only)
    if options.replay or options.at:
        return _replay(options, config, filters, state)
    wanted = SamplingOptions(slow_seconds=SELDOM_SECONDS, keeps_threads=True, stacks_when_stuck=True)
    if chosen := _jobs_on_login_node(options):
        options = replace(options, job=chosen.names)
    monitor = open_monitor(options, config, wanted, chosen=chosen)
    with closing(monitor.source):
        sampling = SamplingThread(monitor.watch(), filters)
        if monitor.source.is_this_machine:
            from gputop.collect.local_processes import LocalProcesses

            state.machine = LocalProcesses(on_answer=lambda: state.redraw(), reads_logs=config.logs)
        elif options.demo:
            from gputop.sources.demo_output import output_of

            state.made_up_output = output_of
        if monitor.source.is_this_machine or options.demo:
            state.look_into = monitor.look_into
        return _show(Dashboard(state, options.group or config.group), sampling, options)


def _jobs_on_login_node(options: "Options") -> "ChosenJobs | None":
    """The caller's running jobs, if no source is named and this host has Slurm but no GPUs.

    If Slurm fails or is slow, the message about the driver names --job, which says what is wrong.
    """
    if not (options.is_this_machine and shutil.which("srun") and _lacks_gpus()):
        return None
    from gputop.slurm.chosen import ALL, ChosenJobs

    asking = Task(lambda: ChosenJobs([ALL]))
    has_answer = asking.wait(time.monotonic() + SLURM_SECONDS) and not asking.has_failed
    return asking.result() if has_answer and asking.result().running else None


def _lacks_gpus() -> bool:
    from gputop.collect.nvml.driver import start_driver

    try:
        if (start := start_driver()).wait(time.monotonic() + DRIVER_FAILS_SECONDS):
            start.result()
    except DriverError as error:
        return error.may_be_login_node
    return False


def _show(screen: Dashboard, sampling: SamplingThread, options: "Options") -> Result:
    return Result(status=run_dashboard(screen, sampling, Capabilities.of(sys.stdout, ascii_only=bool(options.ascii))))


def _replay(options: "Options", config: Config, filters: Filters, state: DashboardState) -> Result:
    """Plays a recording or the store. A file that cannot be read will not get better, so no dashboard opens for it."""
    from gputop.formats import Unreadable
    from gputop.output.text import snapshot_text, style_of
    from gputop.past.player import Player
    from gputop.past.recordings.archive import RecordingArchive
    from gputop.past.recordings.reader import Recording
    from gputop.past.store.archive import StoreArchive
    from gputop.view.parts.timeline import Timeline

    complaints: list[str | None] = []  # for when the screen has been given back
    recording = Recording(options.replay) if options.replay else None
    archive: Archive
    if recording:
        try:
            archive = RecordingArchive(recording, config.rules)
        except Unreadable as error:
            style = style_of(sys.stdout, ascii_only=bool(options.ascii))
            return Plain(snapshot_text(unreadable(recording.name, str(error)), style), status=status.NO_SNAPSHOT)
    elif options.at and options.host:
        from gputop.past.lab.readings import PAGE_SECONDS, LabArchive, ReadingsQuestion

        question = ReadingsQuestion(moment=options.at, before=PAGE_SECONDS, after=PAGE_SECONDS)
        if not (archive := LabArchive(open_lab(options, config), question, complaints.append)).hosts:
            raise StoreError("no host has readings from that moment")
    else:
        assert options.at
        stores = open_stores(options, config, complaints.append)
        if not (archive := StoreArchive(stores, options.at)).hosts:
            raise StoreError(f"{stores[0].path} has no readings. Start keeping them with: gputop record --detach")
    player = Player(archive, config.rules, options.at)
    screen = Dashboard(state, options.group or config.group, Timeline(player, state))
    result = _show(screen, SamplingThread(player.watch(), filters), options)
    for complaint in filter(None, [*complaints, recording and recording.losses]):
        complain(complaint)
    return result
