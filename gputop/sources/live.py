"""Snapshots of this machine."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gputop.base.errors import DriverError
from gputop.collect.sampler import Sampler, blank_snapshot
from gputop.collect.sampling_options import StackRequest
from gputop.model import Snapshot
from gputop.sources import Sample, Source


class Live(Source):
    is_this_machine = True

    def __init__(self, sampler: Sampler, censor: Callable[[Snapshot], Snapshot] | None = None) -> None:
        """`censor` removes from each snapshot what must stay private, before the rules can quote it."""
        self._sampler = sampler
        self._censor = censor or (lambda snapshot: snapshot)

    def begin(self) -> None:
        self._sampler.begin()

    def read(self, wait_seconds: float) -> list[Sample]:
        try:
            return [Sample(self._censor(self._sampler.sample(wait_seconds)))]
        except DriverError as error:
            from shutil import which

            from gputop.findings.driver import explain_driver_error

            finding = explain_driver_error(error, has_slurm=bool(which("srun")))
            return [Sample(replace(blank_snapshot(), findings=(finding,)), diagnosed=True)]

    def ask_for_stacks(self, requests: Sequence[StackRequest]) -> None:
        self._sampler.stack_requests = requests
