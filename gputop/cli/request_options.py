"""The options that `pick` and `run` share."""

import math

from gputop.cli import values
from gputop.cli.options import SharedOptions, option, switch


class RequestOptions(SharedOptions, frozen=True):
    """Which GPUs are wanted."""

    gpus: int = option("-n", default=1, type=values.positive, metavar="N", help="how many GPUs (1)")
    free: int | None = option("--free", type=values.size, metavar="SIZE", help="share GPUs that have so much free")
    model: str | None = option("--type", type=values.filled, metavar="TEXT", help="only GPUs with that in their name")
    wait: float = option(
        "--wait",
        default=0,
        nargs="?",
        const=math.inf,
        type=values.wait,
        metavar="TIME",
        help="wait, for so long at most",
    )
    index: bool = switch("--index", help="give NVML's indices, not UUIDs")
