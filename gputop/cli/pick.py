"""`gputop pick`."""

import os
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

from gputop.base.errors import NotEnoughGpus
from gputop.base.text import printable
from gputop.claims.choice import Request, choose
from gputop.claims.refusal import refusal
from gputop.cli import status
from gputop.cli.arguments import is_this_machine
from gputop.cli.sources import open_source
from gputop.config import Config
from gputop.model.availability import Place
from gputop.model.visibility import VARIABLE


def run(options: Namespace, config: Config) -> int:
    request = Request(options.gpus, options.free, by_index=options.index)
    if not is_this_machine(options):
        return _pick_elsewhere(request, options)
    from gputop.claims.acquire import Acquisition

    places = Acquisition(request._replace(inherited=os.environ.get(VARIABLE)), options.timeout).pick()
    print(_names(places, options.index), flush=True)
    return status.OK


def _pick_elsewhere(request: Request, options: Namespace) -> int:
    """With `--host`, a line for each host that has room."""
    with closing(open_source(options)) as source:
        snapshots = [sample.snapshot for sample in source.read(options.timeout)]
    choices = {snapshot.host: choose(request, snapshot) for snapshot in snapshots if snapshot.gpus}
    for snapshot in snapshots:
        for finding in () if snapshot.gpus else snapshot.findings:
            status.say(printable(f"{snapshot.host}: {finding.summary}"))
    if not choices:
        return status.NO_SNAPSHOT
    if not any(choice.places for choice in choices.values()):
        raise NotEnoughGpus("\n".join(f"{host}: {refusal(request, choice)}" for host, choice in choices.items()))
    for host, choice in choices.items():
        if choice.places:
            names = _names(choice.places, options.index)
            print(f"{host}\t{names}" if options.host else names, flush=True)
    return status.OK


def _names(places: Sequence[Place], by_index: bool) -> str:
    return ",".join(str(place.gpu.index) if by_index else place.uuid for place in places)
