"""Snapshots that were written down: gputop's JSON and nvidia-smi's XML, from a file or from another host."""

from gputop.base.errors import GputopError
from gputop.base.units import MIB

LARGEST_DOCUMENT = 16 * MIB  # 16 GPUs with 320 jobs take a fiftieth of that
DEEPEST_NESTING = 64
MOST_GPUS = 256


class Unreadable(GputopError):
    """The message is the cause, as a clause."""


def check_gpu_count(count: int) -> None:
    if count > MOST_GPUS:
        raise Unreadable(f"a snapshot in it has more than {MOST_GPUS} GPUs")
