"""Where snapshots come from. Every source gives the same model, so every rule and view works on all of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from gputop.model import Snapshot


class Sample(NamedTuple):
    """`diagnosed` says that the snapshot already has its findings, and the rules are not to run on it."""

    snapshot: Snapshot
    diagnosed: bool = False


class Source(ABC):
    is_this_machine = False
    """Whether its pids are those of processes that live here and now."""

    @abstractmethod
    def read(self, patience: float) -> Sequence[Sample]:
        """The newest sample of each host, after waiting about `patience` seconds at most for slow parts."""

    def close(self) -> None:  # noqa: B027
        """Ends whatever would outlive the program."""
