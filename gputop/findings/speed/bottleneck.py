"""The result of a test that has recognised what slows a job."""

from msgspec import Struct
from msgspec.structs import replace

from gputop.model.stacks import NoStacks, Place
from gputop.model.verdict import VerdictId


class Bottleneck(Struct, frozen=True):
    """The parts of a verdict that a test can give. `predicate` is the summary without the job's name."""

    id: VerdictId
    predicate: str
    evidence: tuple[str, ...]
    fix: str | None
    is_sure: bool = True
    speedup: float | None = None
    culprits: tuple[int, ...] = ()
    """The pids of the ranks that the others wait for."""
    where: tuple[Place, ...] | None = None
    where_unavailable: NoStacks | None = None

    def doubted(self, *reasons: str) -> "Bottleneck":
        """Returns it as only possible, with the reasons added to its evidence."""
        return replace(self, is_sure=False, evidence=(*self.evidence, *reasons))


def unknown(predicate: str, reason: str, fix: str | None = None) -> Bottleneck:
    """The result when the readings show too little. `reason` says what is missing."""
    return Bottleneck("unknown", predicate, (reason,), fix, is_sure=False)
