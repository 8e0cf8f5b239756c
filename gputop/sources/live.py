"""This machine."""

from dataclasses import replace

from gputop.base.errors import DriverError
from gputop.collect.sampler import Sampler, blank_snapshot
from gputop.findings.driver import explain_driver_error
from gputop.sources import Sample, Source


class Live(Source):
    is_this_machine = True

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler

    def read(self, wait_seconds: float) -> list[Sample]:
        try:
            return [Sample(self.sampler.sample(wait_seconds))]
        except DriverError as error:
            return [Sample(replace(blank_snapshot(), findings=(explain_driver_error(error),)), diagnosed=True)]
