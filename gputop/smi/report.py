"""What all of gputop-smi's outputs have in common."""

from abc import ABC, abstractmethod
from functools import cached_property

from gputop.smi.arguments import Options
from gputop.smi.failure import OTHER_ERROR, Failure
from gputop.smi.session import TIMEOUT, Card, Session, Wish


class Report(ABC):
    """Making one checks the options, and the driver is first needed by `round`."""

    wish = Wish({})

    def __init__(self, options: Options) -> None:
        self.options = options
        self.status = 0
        self._cards: list[Card] = []

    @cached_property
    def session(self) -> Session:
        return Session(self.options.items("--id"), self.options.timeout)

    def round(self, number: int) -> str:
        self._cards = self.session.read(self.wish)
        return "".join(f"{line}\n" for line in self.lines(self._cards, is_first=number == 0))

    @abstractmethod
    def lines(self, cards: list[Card], *, is_first: bool) -> list[str]: ...

    def check(self) -> None:
        """After a round has been written: a GPU that hangs ends the program."""
        if silent := [str(card.values["index"]) for card in self._cards if card.fault == TIMEOUT]:
            message = f"GPU {', '.join(silent)} did not answer within {self.options.timeout:g} s."
            raise Failure(OTHER_ERROR, f"<!-- {message} -->" if "--xml-format" in self.options.given else message)
