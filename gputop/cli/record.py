"""`gputop record`."""

import os
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NoReturn

from gputop.base.errors import StoreError
from gputop.cli import status
from gputop.cli.sources import open_monitor
from gputop.cli.telling import open_courier, webhook_url
from gputop.collect.plan import Plan
from gputop.collect.proc import procfs
from gputop.collect.proc.procfs import host_name
from gputop.collect.scheduling import give_way_to_jobs
from gputop.config import Config
from gputop.monitor import Monitor
from gputop.monitor.events import Event
from gputop.notify.sieve import Sieve
from gputop.store.folder import Store
from gputop.store.location import SYSTEM_STORE, history_file, own_store
from gputop.store.lock import RecorderLock
from gputop.store.public import public
from gputop.store.recorder import Recorder, Retention

USUAL_INTERVAL = 10
SLOW_ROUNDS = 5.5  # limits, modes and error counts are read with every sixth snapshot, or once a minute
PATH_SETTINGS = ("GPUTOP_CONFIG", "GPUTOP_LOG")
STOP_SECONDS, POLL_SECONDS = 20, 0.05


def run(options: Namespace, config: Config) -> int:
    path = os.path.abspath(own_store(options.store, config.store_path))
    is_shared = options.shared or os.path.realpath(path) == os.path.realpath(SYSTEM_STORE)
    store, retention = Store(path, status.complain, is_shared=is_shared), Retention(config.keep_days, config.max_size)
    lock = RecorderLock(store, host_name())
    if options.stop:
        return _stop(lock)
    if options.replay:
        from gputop.cli.take_in import take_in

        return take_in(options, config, store, retention, is_shared=is_shared)
    url = webhook_url("", config, is_needed=False)
    store.create()
    if options.detach:
        return _detach(options, store, lock)
    if not lock.take():
        raise StoreError(f"pid {lock.holder() or '?'} already records this machine in {path}")
    options.interval, options.store = options.interval or USUAL_INTERVAL, path
    give_way_to_jobs()
    slow_seconds = SLOW_ROUNDS * min(options.interval, USUAL_INTERVAL)
    plan = Plan(slow_seconds=slow_seconds, keeps_threads=True, one_core=True)
    monitor = open_monitor(options, config, plan, censor=public if is_shared else None)
    _on_ending(_end)
    status.say(f"recording in {path}, a snapshot each {options.interval:g} s")
    return _record(monitor, Recorder(store, retention, status.complain), url, options, config)


def _record(monitor: Monitor, recorder: Recorder, url: str | None, options: Namespace, config: Config) -> int:
    """Without a driver it goes on, since that is worth knowing too, and may pass."""
    sieve = Sieve()
    with closing(open_courier(url, None, config)) as courier, closing(recorder):
        for [observation] in monitor.watch(first_wait_seconds=options.timeout, wait_seconds=options.timeout):
            with _undisturbed():
                recorder.add(observation)
            for event in sieve.sift(filter(_is_warning, observation.events), observation.snapshot.time.timestamp()):
                courier.send(event)
    return status.OK


def _is_warning(event: Event) -> bool:
    return event.finding is not None and event.finding.severity != "info"


def _on_ending(handler: Callable[..., object] | signal.Handlers) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)


def _end(*_: object) -> NoReturn:
    _on_ending(signal.SIG_IGN)  # the last writes are not to be cut short
    sys.exit(status.OK)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A signal to end waits until the snapshot is written."""
    received: list[object] = []
    _on_ending(lambda number, _: received.append(number))
    yield
    _on_ending(_end)
    if received:
        _end()


def _detach(options: Namespace, store: Store, lock: RecorderLock) -> int:
    """Returns once the first snapshot is stored, so that what follows it in a script finds a store."""
    import subprocess

    if holder := lock.holder():
        status.say(f"pid {holder} already records this machine in {store.path}")
        return status.OK
    store.make_folder(lock.folder)
    log, history = os.path.join(lock.folder, "recorder.log"), history_file(store.path, host_name())
    arguments = [
        "record",
        "--store",
        store.path,
        "-d",
        f"{options.interval or USUAL_INTERVAL:f}",
        "--timeout",
        f"{options.timeout:f}",
    ]
    environment = os.environ | {
        name: os.path.abspath(os.environ[name]) for name in PATH_SETTINGS if os.environ.get(name)
    }
    before = _version_of(history)
    with open(store.open(log, os.O_WRONLY | os.O_TRUNC | os.O_APPEND), "wb") as output:
        recorder = subprocess.Popen(
            [sys.executable, "-m", "gputop", *arguments, *["--shared"] * options.shared],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env=environment,
            start_new_session=True,
        )
    deadline = time.monotonic() + STOP_SECONDS + 2 * options.timeout
    while recorder.poll() is None and _version_of(history) == before and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    if recorder.poll() is not None and not lock.holder():
        raise StoreError(f"the recorder ended at once, and {log} says why")
    if _version_of(history) == before:
        raise StoreError(f"the recorder (pid {recorder.pid}) has stored nothing yet, and {log} may say why")
    status.say(f"recording in {store.path} as pid {lock.holder() or recorder.pid}. End it with: gputop record --stop")
    return status.OK


def _version_of(path: str) -> int | None:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else None


def _stop(lock: RecorderLock) -> int:
    pid = lock.holder()
    if pid is None:
        return status.fail(status.OK, "no recorder runs for this machine and store")
    if "record" not in procfs.arguments(pid):
        raise StoreError(f"the recorder's pid {pid} means another process here, so stop it where it was started")
    os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + STOP_SECONDS
    while lock.holder() == pid:
        if time.monotonic() > deadline:
            raise StoreError(f"the recorder (pid {pid}) has not ended after {STOP_SECONDS} s")
        time.sleep(POLL_SECONDS)
    status.say(f"stopped the recorder (pid {pid})")
    return status.OK
