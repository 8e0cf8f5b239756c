"""`gputop pick`."""

import os
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

from gputop.availability import Place
from gputop.claims.choice import Request, choose
from gputop.claims.refusal import refusal
from gputop.cli import status
from gputop.cli.arguments import is_this_machine
from gputop.cli.sources import open_source
from gputop.config import Config
from gputop.errors import NotEnoughGpus
from gputop.visibility import VARIABLE


def run(options: Namespace, config: Config) -> int:
    request = Request(options.gpus, options.free, by_index=options.index)
    if is_this_machine(options):
        from gputop.claims.acquire import Acquisition

        places = Acquisition(request._replace(inherited=os.environ.get(VARIABLE)), options.timeout).pick()
    else:
        with closing(open_source(options)) as source:
            [(snapshot, _)] = source.read(options.timeout)
        if not (places := (choice := choose(request, snapshot)).places):
            raise NotEnoughGpus(refusal(request, choice))
    print(_names(places, options.index), flush=True)
    return status.OK


def _names(places: Sequence[Place], by_index: bool) -> str:
    return ",".join(str(place.gpu.index) if by_index else place.uuid for place in places)
