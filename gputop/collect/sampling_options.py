"""The options of a sampler, with which a command pays for no more than it needs."""

from msgspec import Struct

from gputop.model.filters import Filters

SELDOM_SECONDS = 4.5  # every fifth round of a second, whatever the jitter
WHY_CORES, DETAILS_CORES, STUCK_CORES = 0.3, 0.1, 0.03


class StackRequest(Struct, frozen=True):
    """Asks for the stacks of the jobs that pass `filters`, for which so many cores may be used."""

    filters: Filters
    cores: float = WHY_CORES
    is_named: bool = False
    """Whether the caller has named these very jobs, so that root looks into them."""


class SamplingOptions(Struct, frozen=True):
    slow_seconds: float = 0
    """How old limits, modes and error counts may be."""
    costly_seconds: float = SELDOM_SECONDS
    """How old energy, link rates and the host's side of each process may be."""
    rates: bool = True
    """Whether a second snapshot will follow, for which totals must be noted now."""
    other_processes: bool = True
    """Whether to look beyond the listed processes: at their workers, and at bystanders."""
    claims: bool = True
    """Whether to add the claims and the queue."""
    mps_limits: bool = True
    """Whether to add the limits of MPS clients, for which their daemon is asked."""
    logs: bool = True
    """Whether to read the output of the caller's jobs, for their progress and their endings."""
    keeps_threads: bool = False
    """Whether each GPU has one thread for as long as the program runs."""
    pid: int | None = None
    """A process that the caller has named. It is reported on a GPU or not, and root looks into its job."""
    stacks: StackRequest | None = None
    """The jobs whose stacks are sampled from the start."""
    stacks_when_stuck: bool = False
    """Whether the stacks of a job are sampled while it is stuck."""
