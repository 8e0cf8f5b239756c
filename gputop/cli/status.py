"""Exit statuses."""

import sys

from gputop.base.text import clip, printable

OK = 0
NO_SNAPSHOT = 1
WRONG_USAGE = 2
FINDINGS = 3
CRASH = 70
TOO_FEW_GPUS = 75
CANNOT_START, NOT_FOUND = 126, 127


def fail(status: int, cause: object) -> int:
    """Names the cause in one line."""
    complain(cause)
    return status


def say(news: str) -> None:
    try:
        if sys.stderr:
            print(f"gputop: {news}", file=sys.stderr, flush=True)
    except OSError:
        sys.stderr = None  # nobody listens, which must change no status


def complain(news: object) -> None:
    """For news that may hold other people's text."""
    say(clip(printable(str(news)), 1000))
