"""Moments, as people type them."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

from gputop.base.errors import UsageError
from gputop.base.units import parse_seconds

CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d))?", re.ASCII)
YEARS = range(1971, 9000)
MOST_YEARS_AGO = 30  # so that a Unix time is not taken for seconds ago


def parse_moment(text: str, now: float) -> float:
    """A Unix time, from a time ago (`90m`), the last clock time past (`03:10`), or ISO 8601."""
    words = re.sub(r"^(20\d\d)([01]\d)([0-3]\d)$", r"\1-\2-\3", text.strip())  # a date, and no number of seconds
    with suppress(UsageError):
        return now - parse_seconds(words.removesuffix("ago"), MOST_YEARS_AGO)
    with suppress(ValueError):
        if clock := CLOCK.fullmatch(words):
            hour, minute, second = (int(part or 0) for part in clock.groups())
            today = datetime.combine(datetime.fromtimestamp(now), time(hour, minute, second))
            return (today if today.timestamp() <= now else today - timedelta(days=1)).timestamp()
        if (moment := datetime.fromisoformat(re.sub("[zZ]$", "+00:00", words))).year in YEARS:
            return moment.timestamp()
    raise UsageError(f"{text!r} is not a moment such as 90m, 7d, 03:10 or 2026-12-24T22:00")
