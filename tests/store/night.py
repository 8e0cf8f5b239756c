"""A made-up night, and ways to put it into a store."""

import json
from datetime import timedelta

from gputop.findings.rule import Limits
from gputop.monitor import HostMonitor
from gputop.sources import Sample
from gputop.store.accounts import Sheets, whole_jobs
from gputop.store.folder import Store
from gputop.store.recorder import HostWriter
from tests.support.models import NOW, gpu, process, snapshot

START = NOW.timestamp()
SINCE = (NOW - timedelta(days=1)).isoformat()


def night(second, host="gpu01"):
    """One job trains on two GPUs for 40 minutes, with a spike. Another sits on the second GPU throughout."""
    size = 40000 if second == 1200 else 9000
    trains = [[process(4370, mib, sm_percent=60, age=0)] if second <= 2400 else [] for mib in (size, 9000)]
    sits = process(5120, 5000, command="python =notebook.py", user="speech", uid=1002, sm_percent=0, age=0)
    readings = {"power_watts": 150, "energy_joules": 200 * second + 10**6}
    return snapshot(gpu(*trains[0], **readings), gpu(*trains[1], sits, index=1, **readings), second=second, host=host)


def open_store(folder, complaints=None):
    store = Store(str(folder), (complaints if complaints is not None else []).append)
    store.create()
    return store


def record(store, snapshots, *, is_live=False, closes=True):
    monitor, writer = HostMonitor(Limits(), 60), HostWriter(store, is_live=is_live)
    for each in snapshots:
        writer.add(monitor.advance(Sample(each)))
    writer.close() if closes else writer.save()


def jobs_of(store):
    return {(job.sheet.host, *job.members): job for job in whole_jobs(Sheets(store).between, 0, 2**33)}


def save_recording(path, snapshots):
    path.write_text("".join(json.dumps(each.to_dict()) + "\n" for each in snapshots))
