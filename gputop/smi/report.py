"""What all of gputop-smi's outputs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

from gputop.smi.arguments import Options
from gputop.smi.failure import GPU_LOST, NO_PERMISSION, OTHER_ERROR, Failure
from gputop.smi.session import TIMEOUT, GpuValues, Needs, Session


class Output(Protocol):
    status: int

    def round(self, number: int) -> str: ...

    def check(self) -> None: ...


class Text:
    """An output that is known at once."""

    status = 0

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines

    def round(self, number: int) -> str:
        return "".join(f"{line}\n" for line in self._lines)

    def check(self) -> None:
        """Nothing of it can hang."""


class Report(ABC):
    """An output of readings. Making one checks the options, and the driver is first needed by `round`."""

    needs = Needs({})

    def __init__(self, options: Options) -> None:
        self.options = options
        self.status = 0
        self._cards: list[GpuValues] = []

    @cached_property
    def session(self) -> Session:
        return Session(self.options.items("--id"), self.options.timeout)

    def round(self, number: int) -> str:
        self._cards = self.session.read(self.needs)
        return Text(self.lines(self._cards, is_first=number == 0)).round(number)

    @abstractmethod
    def lines(self, gpus: list[GpuValues], *, is_first: bool) -> list[str]: ...

    def check(self) -> None:
        """After a round has been written: a GPU that hangs ends the program."""
        if silent := [str(gpu.values["index"]) for gpu in self._cards if gpu.fault == TIMEOUT]:
            message = f"GPU {', '.join(silent)} did not answer within {self.options.timeout:g} s."
            raise Failure(OTHER_ERROR, self.last_words(message))

    def last_words(self, message: str) -> str:
        """A message after the output, in a form that does not break its readers."""
        return message

    def note_faults(self, gpus: list[GpuValues]) -> None:
        """For the reports whose status tells of a GPU that cannot be reached."""
        for fault in (gpu.fault for gpu in gpus if gpu.fault):
            self.status = max(self.status, NO_PERMISSION if fault.reason == "no-permission" else GPU_LOST)
