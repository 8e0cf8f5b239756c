"""`gputop pick`: prints free GPUs, and holds nothing."""

import os
from contextlib import closing
from functools import partial

from gputop.base.messages import say
from gputop.claims.acquire import Acquisition
from gputop.claims.choice import Request, setting_for
from gputop.claims.hosts import pick_on_hosts
from gputop.cli.request_options import RequestOptions
from gputop.cli.result import Plain
from gputop.cli.sources import open_source
from gputop.collect.sampling_options import SamplingOptions
from gputop.config import Config
from gputop.model.visibility import BUS_ORDER, ORDER_VARIABLE, VARIABLE, may_number_otherwise
from gputop.past.store.history_cache import history_of_recorder


class Options(RequestOptions, frozen=True):
    TAKES = ("demo", "host", "store")


def run(options: Options, config: Config) -> Plain:
    request = Request(options.gpus, options.free, by_index=options.index, model=options.model)
    if options.is_this_machine:
        return Plain(_pick_here(request, options, config))
    with closing(open_source(options, config, SamplingOptions())) as source:
        chosen = pick_on_hosts(request, source, options.wait, options.timeout, say)
    settings = {host: setting_for(devices, by_index=options.index) for host, devices in chosen.items()}
    return Plain("\n".join(f"{host}\t{gpus}" if options.host else gpus for host, gpus in settings.items()))


def _pick_here(request: Request, options: Options, config: Config) -> str:
    request = request._replace(inherited=os.environ.get(VARIABLE), order=os.environ.get(ORDER_VARIABLE))
    recorded = partial(history_of_recorder, options.store, config.store_path)
    acquisition = Acquisition(request, options.timeout, recorded, reads_logs=config.logs)
    devices = acquisition.pick(options.wait, say)
    if options.index and may_number_otherwise(request.order, acquisition.gpus):
        say(f"these GPUs are of different models, so CUDA needs {ORDER_VARIABLE}={BUS_ORDER} with these indices")
    return setting_for(devices, by_index=options.index)
