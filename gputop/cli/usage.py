"""`gputop usage`."""

import gc
import math
import sys
import time
from argparse import Namespace
from datetime import datetime

from gputop.base.units import DAY
from gputop.cli import status
from gputop.cli.past import sheets_of
from gputop.config import Config
from gputop.formats.to_json import json_text
from gputop.model.filters import Filters
from gputop.store.accounts import jobs_in
from gputop.store.tables import GROUP_KEYS, USAGE_KEYS, Row, passes, usage_rows

USUAL_SECONDS = 30 * DAY


def run(options: Namespace, config: Config) -> int:
    gc.disable()  # all that is read is kept to the end
    filters = Filters(options.id, options.user, options.pid)
    until = math.inf if options.until is None else options.until
    since = min(until, time.time()) - USUAL_SECONDS if options.since is None else options.since
    jobs = (job for job in jobs_in(sheets_of(options, config)(since, until)) if passes(job, filters))
    print(_text(usage_rows(jobs, options.by, since, until, filters), options, since, until), flush=True)
    return status.OK


def _text(rows: list[Row], options: Namespace, since: float, until: float) -> str:
    if options.json:
        return json_text(rows)
    from gputop.output.history import csv_text, usage_text
    from gputop.output.text import style_of

    if options.csv:
        return csv_text(rows, (*GROUP_KEYS[options.by], *USAGE_KEYS))
    start, end = (f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M}" for moment in (since, min(until, time.time())))
    if not rows:
        return f"No use is recorded from {start} " + ("on." if since > time.time() else f"to {end}.")
    style = style_of(sys.stdout, ascii_only=bool(options.ascii))
    return f"GPU-hours from {start} to {end}\n\n{usage_text(rows, options.by, style)}"
