"""`gputop answer`: what `jobs`, `usage` and `--at` run on each host that `--host` names."""

import base64
import sys

import msgspec
from msgspec.structs import replace

from gputop.base.errors import UsageError
from gputop.cli.options import SharedOptions, option
from gputop.cli.result import Result
from gputop.cli.sources import open_stores
from gputop.config import Config
from gputop.remote.questions import TOO_OLD, showing_work


class Options(SharedOptions, frozen=True):
    question: str = option(help="JSON in base64")


def run(options: Options, config: Config) -> Result:
    with showing_work(options.timeout):
        answer = _answer(options, config)
    sys.stdout.buffer.writelines([answer, b"\n"])
    return Result()


def _answer(options: Options, config: Config) -> bytes:
    # These take a while to load on a busy host, which is work too.
    from gputop.collect.proc.procfs import host_name
    from gputop.past.lab.hosts import MOST_COMPLAINTS, Answer
    from gputop.past.lab.jobs import JobsQuestion
    from gputop.past.lab.readings import ReadingsQuestion
    from gputop.past.lab.reports import ReportsQuestion
    from gputop.past.lab.usage import UsageQuestion

    kinds = JobsQuestion | ReadingsQuestion | ReportsQuestion | UsageQuestion
    try:
        question = msgspec.json.decode(base64.b64decode(options.question), type=kinds)
    except (ValueError, msgspec.DecodeError):
        raise UsageError(TOO_OLD) from None
    complaints: list[str] = []
    stores = open_stores(replace(options, store=question.stores), config, complaints.append)
    content = question.answer(stores, complaints.append)
    if len(complaints) > MOST_COMPLAINTS:
        complaints[MOST_COMPLAINTS - 1 :] = [f"and {len(complaints) - MOST_COMPLAINTS + 1} more such messages"]
    return msgspec.json.encode(Answer(host_name(), complaints, content))
