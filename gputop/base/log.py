"""Faults that gputop works around are written to the file named in GPUTOP_LOG."""

import os
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger


def log_failure(what: str) -> None:
    """Call it while the exception is being handled."""
    if path := os.environ.get("GPUTOP_LOG"):
        with suppress(OSError):
            _logger(path).exception("%s failed", what)


@cache
def _logger(path: str) -> "Logger":
    import logging

    handler = logging.FileHandler(path, encoding="utf-8", errors="replace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger = logging.Logger("gputop")
    logger.addHandler(handler)
    return logger
