"""`gputop record`: keeps this machine's history in the store."""

import os
from contextlib import closing

from msgspec.structs import replace

from gputop.base.errors import StoreError, UsageError
from gputop.base.messages import complain, say
from gputop.base.text import listed, printable
from gputop.cli import status, values
from gputop.cli.interrupts import endings_deferred, exit_once_on_endings
from gputop.cli.options import SharedOptions, option, switch
from gputop.cli.progress import Progress
from gputop.cli.result import Plain, Result
from gputop.cli.sources import open_monitor
from gputop.collect.proc.hidepid import others_are_hidden_from_us, proc_hides_processes
from gputop.collect.proc.procfs import host_name
from gputop.collect.sampling_options import SamplingOptions
from gputop.collect.scheduling import give_way_to_jobs
from gputop.config import Config
from gputop.notify.audience import warnings_to_post
from gputop.notify.debounce import Debouncer
from gputop.notify.settings import open_notifier, webhook_url
from gputop.past.store.background import detach, stop, who_records
from gputop.past.store.folder import Store
from gputop.past.store.location import SYSTEM_STORE, own_store, stores_to_read
from gputop.past.store.lock import RecorderLock
from gputop.past.store.public import public
from gputop.past.store.recorder import Recorder
from gputop.past.store.retention import StatedRetention

USUAL_INTERVAL = 10
SLOW_ROUNDS = 5.5  # limits, modes and error counts are read with every sixth snapshot, or once a minute
FIRST_UID_OF_A_PERSON = 1000  # those below are accounts of services


class Options(SharedOptions, frozen=True):
    TAKES = ("store",)

    interval: float = option(
        "-d",
        "--interval",
        default=USUAL_INTERVAL,
        type=values.seconds,
        metavar="SECONDS",
        help="time between snapshots (10)",
    )
    replay: str | None = option("--replay", type=values.filled, metavar="FILE", help="take this recording in, and exit")
    detach: bool = switch("--detach", help="leave it running in the background")
    stop: bool = switch("--stop", help="end the recorder that runs")
    status: bool = switch("--status", help="say whether a recorder runs, and where it writes; status 1 if none does")
    shared: bool = switch("--shared", help="keep only what any user can see, and let all read it")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.allow_one_of("detach", "stop", "replay", "status")
        if len(set(self.store)) > 1 and not self.status:
            raise UsageError("a recorder writes to one store, and --store names several")


def run(options: Options, config: Config) -> Result:
    if options.status:
        return _status([os.path.abspath(path) for path in stores_to_read(options.store, config.store_path)])
    path = os.path.abspath(own_store(options.store[0] if options.store else None, config.store_path))
    store = Store(path, complain, is_shared=options.shared or _is_system_store(path))
    stated, lock = StatedRetention(config.keep_days, config.max_size), RecorderLock(store, host_name())
    if options.stop:
        say(stop(store, lock))
    elif options.replay:
        _take_in(options.replay, store, stated, config)
    elif options.detach:
        _detach(store, lock, options, webhook_url("", config, is_needed=False))
    else:
        _record(store, lock, stated, replace(options, store=[path]), config)
    return Result()


def _status(paths: list[str]) -> Result:
    """Tells of this machine's recorders in the stores that a reader would read."""
    locks = {path: RecorderLock(Store(path, complain), host_name()) for path in paths}
    lines = [
        f"A recorder (pid {listed(lock.recorders()) or 'unknown'}) runs, and writes to {printable(path)}."
        for path, lock in locks.items()
        if lock.is_held()
    ]
    none = f"No recorder writes to {printable(' or '.join(locks))}. Start one with: gputop record --detach"
    return Plain("\n".join(lines) or none, status=status.OK if lines else status.NO_SNAPSHOT)


def _take_in(path: str, store: Store, stated: StatedRetention, config: Config) -> None:
    from gputop.past.store.take_in import take_in

    with closing(Progress(logs=True)) as progress:
        news = take_in(path, store, stated, config.rules, progress.show)
    for sentence in news:
        complain(sentence)
    _say_how_it_is_shared(store)


def _detach(store: Store, lock: RecorderLock, options: Options, url: str | None) -> None:
    arguments = ["record", "--store", store.path, "-d", f"{options.interval:f}", "--timeout", f"{options.timeout:f}"]
    if pid := detach([*arguments, "--shared"] if options.shared else arguments, store, lock, options.timeout):
        say(f"recording in {store.path} as pid {pid}. End it with: gputop record --stop")
        _say_what_to_know(store, url)
    else:
        say(who_records(store, lock))


def _record(store: Store, lock: RecorderLock, stated: StatedRetention, options: Options, config: Config) -> None:
    url = webhook_url("", config, is_needed=False)
    exit_once_on_endings()
    recorder = Recorder(store, host_name(), stated, complain)
    if not lock.take():
        raise StoreError(who_records(store, lock))
    try:
        _record_until_stopped(recorder, store, lock, url, options, config)
    finally:
        recorder.close()
        lock.note_that_all_is_saved()


def _record_until_stopped(
    recorder: Recorder, store: Store, lock: RecorderLock, url: str | None, options: Options, config: Config
) -> None:
    """Goes on without a driver too, since that is worth knowing, and may pass."""
    give_way_to_jobs()
    slow_seconds = SLOW_ROUNDS * min(options.interval, USUAL_INTERVAL)
    sampling = SamplingOptions(slow_seconds=slow_seconds, logs=not store.is_shared, keeps_threads=True)
    monitor = open_monitor(options, config, sampling, censor=public if store.is_shared else None)
    say(f"recording in {store.path}, a snapshot each {options.interval:g} s")
    _say_what_to_know(store, url)
    debouncer, about_everyone = Debouncer(), _is_the_machines_recorder(store)
    with closing(open_notifier(url, None, config)) as notifier:
        for [observation] in monitor.watch(first_wait_seconds=options.timeout, wait_seconds=options.timeout):
            with endings_deferred():
                if not lock.keep():
                    raise StoreError(f"another recorder has taken over in {store.path}")
                recorder.add(observation)
            warnings = warnings_to_post(observation, about_everyone=about_everyone)
            for event in debouncer.passed(warnings, observation.snapshot.time.timestamp()):
                notifier.send(event)


def _say_what_to_know(store: Store, url: str | None) -> None:
    if url:
        whose = "everyone's" if _is_the_machines_recorder(store) else "your"
        say(f"warnings about {whose} jobs and the machine are posted to the webhook that is set")
    if others_are_hidden_from_us() and not store.is_shared:
        say("/proc has hidepid, so other users' jobs are recorded as `unknown`. Its gid= group can see them")
    _say_how_it_is_shared(store)


def _say_how_it_is_shared(store: Store) -> None:
    if store.is_shared and (folder := store.private_folder(host_name())):
        say(f"nobody else can read this store, since {folder} is private. To share history, name a new folder")
    if store.is_shared and proc_hides_processes():
        say("/proc has hidepid, so a shared store gets no users, names or commands, and all use is `unknown`")


def _is_system_store(path: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(SYSTEM_STORE)


def _is_the_machines_recorder(store: Store) -> bool:
    """Whether an administrator has set it up, who alone may be told of everyone's jobs."""
    uid = os.getuid()
    return uid == 0 or _is_system_store(store.path) or (store.is_shared and uid < FIRST_UID_OF_A_PERSON)
