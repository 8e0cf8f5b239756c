"""Exit statuses."""

import sys

OK = 0
NO_SNAPSHOT = 1
WRONG_USAGE = 2
FINDINGS = 3
CRASH = 70


def fail(status: int, cause: object) -> int:
    """Names the cause in one line."""
    from gputop.text import clip, printable

    print(f"gputop: {clip(printable(str(cause)), 1000)}", file=sys.stderr)
    return status
