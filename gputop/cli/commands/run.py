"""`gputop run`: claims GPUs, and then becomes the command."""

import os
import signal
from argparse import REMAINDER
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from gputop.base.commands import safe_name
from gputop.base.errors import UsageError
from gputop.claims.acquire import Acquisition
from gputop.claims.choice import Request, setting_for
from gputop.claims.command import become, find_program
from gputop.claims.queue import Start, own_start
from gputop.claims.refusal import say_if_heard
from gputop.cli import values
from gputop.cli.options import option, switch
from gputop.cli.request_options import RequestOptions
from gputop.cli.sources import open_job_history, open_monitor
from gputop.collect.sampling_options import SELDOM_SECONDS, SamplingOptions
from gputop.config import Config
from gputop.inspection import allow_inspection
from gputop.model.allotment import SLURM_JOB_GPUS, SLURM_STEP_GPUS
from gputop.model.programs import reads_indices
from gputop.model.visibility import BUS_ORDER, ORDER_VARIABLE, VARIABLE
from gputop.past.store.history_cache import history_of_recorder

if TYPE_CHECKING:
    from gputop.monitor import Observation


class Options(RequestOptions, frozen=True):
    TAKES = ("notify", "store")
    USAGE = "gputop run [-n N] [--free SIZE] [--wait[=TIME]] [options] -- COMMAND ..."
    PRINTS = False

    gpus: int = option("-n", default=0, type=values.positive, metavar="N", help="how many GPUs (1, or a Slurm job's)")
    quiet: bool = switch("--quiet", help="say nothing while it waits")
    report: bool = switch("--report", help="print the job's report on standard error when it ends")
    inspect: bool = switch("--inspect", help="let your other processes read its memory, as why needs on Ubuntu")
    program: Sequence[str] = option(default=(), nargs=REMAINDER, metavar="COMMAND", help="what gputop becomes")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.program:
            raise UsageError("run needs a command, as in: gputop run -- python train.py")


def run(options: Options, config: Config) -> NoReturn:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's loop stops only for a command that dies of Ctrl-C
    path = find_program(options.program[0])  # before the wait, so that a typo does not cost a place in the queue
    run_command = partial(_claim_and_become, path, options, config, own_start())
    if not options.report and options.notify is None:
        run_command(lambda: None)
    from gputop.claims.supervise import supervise
    from gputop.claims.watcher import Reporting
    from gputop.notify.settings import open_notifier, webhook_url

    reporting = Reporting(
        name=safe_name(options.program),
        observe=partial(_observe, options, config),
        open_history=partial(open_job_history, options, config),
        open_notifier=partial(open_notifier, webhook_url(options.notify, config), None, config),
        prints_report=options.report,
        reads_logs=config.logs,
    )
    supervise(run_command, reporting)


def _observe(options: Options, config: Config) -> Iterator[list["Observation"]]:
    return open_monitor(options, config, SamplingOptions(slow_seconds=SELDOM_SECONDS)).watch(
        options.timeout, options.timeout
    )


def _claim_and_become(
    path: str, options: Options, config: Config, start: Start, before_start: Callable[[], object]
) -> NoReturn:
    given = _given_by_slurm()
    # Slurm has chosen already, and an earlier step that is still on those GPUs is the job's own.
    if not given or options.gpus or options.free or options.model or options.wait or options.index:
        _claim(options.gpus or len(given) or 1, options, config, start)
    if options.inspect:
        allow_inspection()
    before_start()
    become(path, options.program)


def _given_by_slurm() -> list[str]:
    """The devices of the Slurm job or step that this is a part of."""
    has_gpus = os.environ.get(SLURM_JOB_GPUS) or os.environ.get(SLURM_STEP_GPUS)
    return [name for name in os.environ.get(VARIABLE, "").split(",") if name] if has_gpus else []


def _claim(count: int, options: Options, config: Config, start: Start) -> None:
    say = (lambda _: None) if options.quiet else say_if_heard
    inherited, order = os.environ.get(VARIABLE), os.environ.get(ORDER_VARIABLE)
    request = Request(count, options.free, inherited, order, by_index=options.index, model=options.model)
    recorded = partial(history_of_recorder, options.store, config.store_path)
    acquisition = Acquisition(request, options.timeout, recorded, reads_logs=config.logs)
    devices, hold = acquisition.claim(options.wait, say, start)
    hold.pass_on()
    by_index = options.index
    if not by_index and reads_indices(options.program) and not any(device.mig for device in devices):
        say(f"{safe_name(options.program)} may not understand UUIDs, so it gets indices, as with --index")
        by_index = True
    os.environ[VARIABLE] = setting_for(devices, by_index=by_index)
    if by_index:
        os.environ[ORDER_VARIABLE] = BUS_ORDER  # else CUDA numbers the fastest first
