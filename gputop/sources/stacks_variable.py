"""The variable with which one gputop asks another for stacks. A release that does not know it ignores it."""

import os

from msgspec.structs import replace

from gputop.base.errors import UsageError
from gputop.collect.sampling_options import SamplingOptions, StackRequest
from gputop.model.filters import Filters

VARIABLE = "GPUTOP_STACKS"
MOST_DIGITS = 18


def variables_for(sampling: SamplingOptions) -> dict[str, str]:
    """The environment in which `gputop --json` gives the stacks that these options want."""
    if sampling.stacks:
        return {VARIABLE: ",".join(map(str, sampling.stacks.filters.pids)) or "all"}
    return {VARIABLE: "stuck"} if sampling.stacks_when_stuck else {}


def with_stacks_asked_for(sampling: SamplingOptions) -> SamplingOptions:
    """The options, with the stacks that the environment asks for."""
    value = os.environ.get(VARIABLE, "").strip()
    if value in ("", "stuck"):
        return replace(sampling, stacks_when_stuck=bool(value))
    pids = [] if value == "all" else [word.strip() for word in value.split(",")]
    if not all(pid.isdecimal() and len(pid) <= MOST_DIGITS for pid in pids):
        raise UsageError(f"{VARIABLE} is all, stuck, or pids with commas between them, not {value[:40]!r}")
    request = StackRequest(Filters(pids=list(map(int, pids))), is_named=bool(pids))
    return replace(sampling, stacks=request, costly_seconds=0)
