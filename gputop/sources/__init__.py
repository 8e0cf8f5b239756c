"""Where snapshots come from. Every source gives the same model, so every rule and view works on all of them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any

from msgspec import Struct

from gputop.collect.sampling_options import StackRequest
from gputop.model import Snapshot
from gputop.model.filters import Filters

SLOW_PART_SECONDS = 0.4  # how long a slow GPU may keep the others from being shown


class Sample(Struct, frozen=True):
    """A snapshot from a source. If `diagnosed`, it has its findings. `document` is the JSON that it was read from."""

    snapshot: Snapshot
    diagnosed: bool = False
    document: Mapping[str, Any] | None = None
    scope: Filters = Filters()
    """The part of it that was asked for. The rest is only for the rules."""


class Source(ABC):
    is_this_machine = False
    """Whether its pids are those of processes that live here and now."""
    keeps_pace = True
    """Whether its snapshots are as far apart as it is told."""

    @property
    def has_ended(self) -> bool:
        """Whether all that it follows is over, so that it will never have GPUs again."""
        return False

    def begin(self) -> None:  # noqa: B027
        """Starts on the first `read` in the background, if the source can. That read should follow at once."""

    @abstractmethod
    def read(self, wait_seconds: float) -> Sequence[Sample]:
        """Returns the newest sample of each host, after waiting about `wait_seconds` at most for slow parts."""

    def rounds(self, interval: float, first_wait_seconds: float, wait_seconds: float) -> Iterator[Sequence[Sample]]:
        """Yields what `read` gives, once in each interval. Rounds that were missed are not made up for."""
        due = time.monotonic()
        for seconds in chain([first_wait_seconds], repeat(wait_seconds)):
            yield self.read(seconds)
            now = time.monotonic()
            due = due + interval if due + 1.5 * interval > now else now + interval
            time.sleep(max(due - now, 0))

    def window(self, seconds: float, first_wait_seconds: float) -> Iterator[Sequence[Sample]]:
        """Yields rounds over so many seconds, at least three after the first."""
        count = max(round(seconds), 3)
        return islice(self.rounds(seconds / count, first_wait_seconds, SLOW_PART_SECONDS), count + 1)

    def ask_for_stacks(self, requests: Sequence[StackRequest]) -> None:  # noqa: B027
        """Has the coming snapshots carry these jobs' stacks, in place of those asked for before, if the source can."""

    def close(self) -> None:  # noqa: B027
        """Ends whatever would outlive the program."""
