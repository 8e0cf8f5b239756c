"""A window of snapshots, reduced to the means that verdicts rest on."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from gputop.model import Gpu, Job, Process, ProcessKey, Snapshot

# What one lane of each PCIe generation carries in practice, in bytes a second: four fifths of its nominal rate.
LANE_BYTES = {1: 0.2e9, 2: 0.4e9, 3: 0.79e9, 4: 1.58e9, 5: 3.15e9, 6: 6.05e9}
WORKING_PERCENT = 1


class Means:
    """Of the attributes of a series of records. Each is worked out when it is first asked for."""

    def __init__(self, records: Iterable[Any]) -> None:
        self._records = [record for record in records if record is not None]
        self._means: dict[str, float | None] = {}

    def series(self, name: str) -> list[Any]:
        return [value for record in self._records if (value := getattr(record, name)) is not None]

    def known(self, name: str) -> float | None:
        if name not in self._means:
            self._means[name] = mean(self.series(name))
        return self._means[name]

    def __getitem__(self, name: str) -> float:
        """0 if it is unknown, for a test that only a high figure passes."""
        return self.known(name) or 0


class CardUse:
    """One GPU over the window. All of it is the whole card's, whoever works on it."""

    def __init__(self, states: Sequence[Gpu]) -> None:
        self._states = states
        self.gpu = states[-1]
        self.readings = Means(states)
        self.counters = Means(gpu.activity for gpu in states)
        self.processes: dict[ProcessKey, list[Process]] = {}
        for gpu in states:
            for process in gpu.processes or ():
                self.processes.setdefault(process.key, []).append(process)

    def while_holding(self, key: ProcessKey) -> "CardUse":
        """The time before a process came says nothing about it."""
        if len(self.processes[key]) == len(self._states):
            return self
        return CardUse([gpu for gpu in self._states if any(each.key == key for each in gpu.processes or ())])

    @cached_property
    def shares(self) -> dict[int, float | None]:
        """Each process's share of its time, by pid. The MPS server only stands for its clients."""
        at_work = (states for states in self.processes.values() if states[-1].mps_role != "server")
        return {states[-1].pid: Means(states).known("sm_percent") for states in at_work}

    @property
    def link_bytes_per_second(self) -> float | None:
        """An idle card lowers its link's generation, so the top one counts."""
        lane = LANE_BYTES.get(self.gpu.pcie_generation_max or self.gpu.pcie_generation or 0)
        lanes = self.gpu.pcie_width or self.gpu.pcie_width_max
        return lane * lanes if lane and lanes else None

    def share_where(self, condition: Callable[[Gpu], bool]) -> float:
        return sum(map(condition, self._states)) / len(self._states)

    def share_with(self, reasons: Iterable[str]) -> float:
        """Of the readings, those in which any of these reasons held its clocks."""
        wanted = set(reasons)
        return mean([not wanted.isdisjoint(each) for each in self.readings.series("clock_event_reasons")]) or 0


class Effort(NamedTuple):
    """One process of a job, on the GPU where it works most."""

    process: Process
    card: CardUse
    own: Means
    host: Means
    shares: list[float]
    """Its share of the GPU's time in each snapshot, or the card's load where it has no figure of its own."""
    is_own: bool
    busy: float | None
    """The mean of `shares`, with those of its job's other ranks on the same GPU."""
    others: dict[int, float | None]
    """The share of each other job's process that works there, or may."""
    elsewhere: float
    """Its shares of its other GPUs, added up."""

    @property
    def idle(self) -> float:
        return 100 - (self.busy or 0)

    @property
    def alone(self) -> float:
        """Its own share, without the other ranks."""
        return mean(self.shares) or 0


class Window:
    """Snapshots of one host, the oldest first."""

    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        # A first snapshot has no rates, and gives CPU time over each process's whole life.
        has_warm_up = len(snapshots) > 1 and not _has_rates(snapshots[0]) and _has_rates(snapshots[-1])
        self.snapshots = snapshots[1:] if has_warm_up else snapshots
        self.last = snapshots[-1]
        self.system = Means(snapshot.system for snapshot in self.snapshots)
        states: dict[int, list[Gpu]] = {}
        for snapshot in self.snapshots:
            for gpu in (gpu for gpu in snapshot.gpus if not gpu.reading_age_seconds):
                states.setdefault(gpu.index, []).append(gpu)
        self._cards = {index: CardUse(gpus) for index, gpus in states.items()}

    def efforts(self, job: Job) -> list[Effort]:
        """Of the job's processes that the window has fresh readings of."""
        by_process: dict[int, list[Effort]] = {}
        for gpu, process in job.placements:
            card = self._cards.get(gpu.index)
            if card and process.key in card.processes:
                by_process.setdefault(process.pid, []).append(_effort(job, process, card.while_holding(process.key)))
        efforts = []
        for places in by_process.values():
            main = max(places, key=lambda effort: (effort.alone, effort.process.gpu_memory_bytes or 0))
            efforts.append(main._replace(elsewhere=sum(each.alone for each in places if each is not main)))
        return efforts


def _effort(job: Job, process: Process, card: CardUse) -> Effort:
    states, pids = card.processes[process.key], job.pids
    own, host = Means(states), Means(state.host for state in states)
    others = {pid: share for pid, share in card.shares.items() if pid not in pids and _may_work(share)}
    shares = [] if process.mps_role else own.series("sm_percent")
    if shares:
        busy = min(sum(card.shares.get(pid) or 0 for pid in pids), 100)
        return Effort(process, card, own, host, shares, True, busy, others, 0)
    loads = [] if process.mig_uuid else card.readings.series("load_percent")
    return Effort(process, card, own, host, loads, False, mean(loads), others, 0)


def _may_work(share: float | None) -> bool:
    return share is None or share >= WORKING_PERCENT


def _has_rates(snapshot: Snapshot) -> bool:
    return any(process.host and process.host.main_thread_percent is not None for _, process in snapshot.placements())


def mean(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None
