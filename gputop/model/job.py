"""A job: a launcher with its ranks, or else one process, with the workers of those either way."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from gputop.model.gpu import Gpu
from gputop.model.process import Process
from gputop.model.progress import Progress
from gputop.model.serving import ServerLog, Serving
from gputop.model.sighting import Boot, Sighting

DEEPEST_LAUNCH = 8


class JobEntry(Struct, frozen=True, kw_only=True):
    """A job as the JSON lists it. `pids` are its processes on a GPU, the lowest rank first."""

    pids: tuple[int, ...]
    gpus: tuple[int, ...]
    name: str | None = None
    title: str | None = None
    user: str | None = None


class Job(Struct, frozen=True):
    """The processes of one job that are on a GPU, the lowest rank first.

    `placements` pairs each of them with each GPU that it is on.
    """

    processes: tuple[Process, ...]
    placements: tuple[tuple[Gpu, Process], ...]
    launcher_pid: int | None = None

    @property
    def lead(self) -> Process:
        """The process that stands for the job, which is its lowest rank."""
        return self.processes[0]

    @property
    def pids(self) -> tuple[int, ...]:
        return tuple([process.pid for process in self.processes])

    @property
    def gpus(self) -> tuple[int, ...]:
        return tuple(sorted({gpu.index for gpu, _ in self.placements}))

    @property
    def name(self) -> str | None:
        return self.lead.name

    @property
    def title(self) -> str | None:
        return self.lead.title

    @property
    def user(self) -> str | None:
        return self.lead.user

    @property
    def progress(self) -> Progress | None:
        """That of the lowest rank that prints any."""
        return next((process.progress for process in self.processes if process.progress), None)

    @property
    def server_log(self) -> ServerLog | None:
        return next((process.server_log for process in self.processes if process.server_log), None)

    @property
    def serving(self) -> Serving | None:
        return self.server_log.serving if self.server_log else None

    @property
    def worker_pids(self) -> tuple[int, ...]:
        return tuple(pid for process in self.processes for pid in process.worker_pids or ())

    @property
    def launcher_name(self) -> str | None:
        launched = (process for process in self.processes if process.launcher_pid == self.launcher_pid)
        return next((process.launcher_name for process in launched), None) if self.launcher_pid else None

    def includes(self, pid: int) -> bool:
        return pid == self.launcher_pid or pid in self.pids or pid in self.worker_pids

    def sighting(self, time: float, boot: Boot | None = None) -> Sighting:
        return Sighting({each.pid: each.start_timestamp for each in self.processes}, self.lead.name, time, boot)


def jobs_of(placements: Iterable[tuple[Gpu, Process]]) -> tuple[Job, ...]:
    """Groups processes into jobs. Graphics, MPS servers and processes that have ended belong to none."""
    places: dict[int, list[tuple[Gpu, Process]]] = {}
    for gpu, process in placements:
        if process.computes and process.mps_role != "server" and not process.ended:
            places.setdefault(process.pid, []).append((gpu, process))
    processes = {pid: its_places[0][1] for pid, its_places in places.items()}

    def job(members: list[Process], launcher_pid: int | None) -> Job:
        if len(members) == 1:
            return Job((members[0],), tuple(places[members[0].pid]), launcher_pid)
        members.sort(key=lambda process: _rank_order(process, launcher_pid))
        return Job(tuple(members), tuple(place for each in members for place in places[each.pid]), launcher_pid)

    return tuple(job(*group) for group in _groups(processes))


def _groups(processes: Mapping[int, Process]) -> Iterator[tuple[list[Process], int | None]]:
    """Yields each job's processes and its launcher. A launcher may be on a GPU itself, as Lightning's rank 0 is."""
    branches: dict[int, list[Process]] = {}
    for process in processes.values():
        branches.setdefault(_root(process, processes).pid, []).append(process)
    families: dict[Hashable, list[Process]] = {}
    for pid in branches:
        families.setdefault(_family(processes[pid]), []).append(processes[pid])
    for roots in families.values():
        if len(roots) == 1:
            members = branches[roots[0].pid]
            yield members, roots[0].launcher_pid or (roots[0].pid if len(members) > 1 else None)
        elif _ranks_repeat(roots):  # a script that starts several jobs is the launcher of none
            yield from ((branches[root.pid], root.pid if len(branches[root.pid]) > 1 else None) for root in roots)
        else:
            yield [process for root in roots for process in branches[root.pid]], roots[0].launcher_pid


def _root(process: Process, processes: Mapping[int, Process]) -> Process:
    """Returns its furthest launcher that is on a GPU, or else the process itself."""
    for _ in range(DEEPEST_LAUNCH):
        if process.launcher_pid is None or process.launcher_pid not in processes:
            break
        process = processes[process.launcher_pid]
    return process


def _family(process: Process) -> Hashable:
    """Returns what the ranks of one job have in common. Those that srun or a shell starts have no launcher."""
    if process.launcher_pid:
        return "launcher", process.launcher_pid
    if process.rank is None and not process.slurm_job_id:
        return process.pid
    siblings = process.parent_pid, process.uid, process.name
    world_size = process.settings.get("WORLD_SIZE", "1")
    if process.rank is not None and (world_size != "1" or process.slurm_job_id):
        return "ranks", siblings, world_size, process.slurm_job_id
    if process.is_closed_to_us and process.slurm_job_id:
        return "tasks", siblings, process.command, process.slurm_job_id
    return process.pid


def _ranks_repeat(processes: Sequence[Process]) -> bool:
    ranks = [process.rank for process in processes if process.rank is not None]
    return len(set(ranks)) < len(ranks)


def _rank_order(process: Process, launcher_pid: int | None) -> tuple[bool, int, bool, int]:
    """Sorts by rank. A launcher with no rank comes after rank 0, and before any other."""
    is_launcher = process.pid == launcher_pid
    return process.rank is None and not is_launcher, process.rank or 0, process.rank is None, process.pid
