"""`gputop record --replay`: takes a recording into the store."""

import time
from argparse import Namespace
from contextlib import ExitStack, closing

from gputop.base.text import counted
from gputop.base.units import DAY
from gputop.cli import status
from gputop.cli.progress import Progress
from gputop.config import Config
from gputop.formats.recordings.reader import Recording
from gputop.monitor import HostMonitor
from gputop.sources import Sample
from gputop.store.folder import LONGEST_FILE_SECONDS, Store
from gputop.store.public import public
from gputop.store.recorder import HostWriter, Retention


def take_in(options: Namespace, config: Config, store: Store, retention: Retention, *, is_shared: bool) -> int:
    recording = Recording(options.replay)
    hosts: dict[str, tuple[HostMonitor, HostWriter]] = {}
    count, oldest = 0, time.time()
    with ExitStack() as stack:
        progress = stack.enter_context(closing(Progress(logs=True)))
        for count, (snapshot, document) in enumerate(recording.everything(), 1):
            if snapshot.host not in hosts:
                store.create()
                writer = stack.enter_context(closing(HostWriter(store, is_live=False)))
                hosts[snapshot.host] = HostMonitor(config.limits, interval=None), writer
            monitor, writer = hosts[snapshot.host]
            # Recorded findings may quote what a shared store must not hold, so there they are worked out afresh.
            cleaned = public(snapshot) if is_shared else snapshot
            writer.add(monitor.advance(Sample(cleaned, diagnosed=document is not None and not is_shared)))
            oldest = min(oldest, snapshot.time.timestamp())
            progress.show(recording.share_read, f"{count:,} snapshots taken in")
    if not count:
        return status.fail(status.NO_SNAPSHOT, f"{recording.name} could not be read: {recording.why_empty}")
    if recording.losses:
        status.complain(recording.losses)
    status.complain(f"took {counted(count, 'snapshot')} into {store.path}")
    store.prune(time.time(), *retention)
    if oldest + LONGEST_FILE_SECONDS < time.time() - retention.keep_days * DAY:
        status.say(f"of what is over {retention.keep_days:g} days old, only jobs and usage are kept: see keep_days")
    return status.OK
