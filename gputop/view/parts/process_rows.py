"""The rows of the process table: one for each process on each GPU."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gputop.model import Gpu, Job, Process, ProcessKey, Snapshot, Verdict
from gputop.model.caller import caller_on, is_callers
from gputop.model.fields import declared
from gputop.model.progress import Progress
from gputop.model.serving import Serving
from gputop.monitor import Observation
from gputop.view.draw.lines import TextStyle
from gputop.view.parts.readings import coloured_processes

LINGER_SECONDS, MOST_ENDED_ROWS = 120, 8

RowKey = tuple[str, int, ProcessKey]


class Row(Struct, frozen=True):
    """The row of one process on one GPU. `branch` is the tree line that ties it to its MPS server or its job."""

    snapshot: Snapshot
    gpu: Gpu
    process: Process
    style: TextStyle
    is_mine: bool
    verdict: Verdict | None = None
    branch: str = ""
    has_left: bool = False

    @property
    def key(self) -> RowKey:
        return self.snapshot.host, self.gpu.index, self.process.key

    @property
    def process_key(self) -> tuple[str, ProcessKey]:
        """The same for all rows of one process."""
        return self.snapshot.host, self.process.key

    @property
    def job(self) -> Job | None:
        job = self.snapshot.job_of(self.process.pid)
        return job if job and self.process.pid in job.pids and not self.has_left else None

    @property
    def progress(self) -> Progress | Serving | None:
        """Its own, or else that of the rank of its job that prints any. A server's load stands in its place."""
        if self.process.ended:
            return None
        own = self.process.progress or self.process.serving
        return own or (job.progress or job.serving if self.is_mine and (job := self.job) else None)

    @property
    def age(self) -> float | None:
        start = self.process.start_time
        return None if start is None or self.has_left else max((self.snapshot.time - start).total_seconds(), 0)


def rows_of(observations: Iterable[Observation], *, with_ended: bool = False) -> list[Row]:
    """Returns the rows by GPU and pid, which is an order in which they never change places."""
    rows = []
    for observation in observations:
        snapshot, verdicts, caller = observation.snapshot, observation.history.verdicts, caller_on(observation.snapshot)
        of_host = _rows_of_ended(observation) if with_ended else []
        for gpu in snapshot.gpus:
            for process, style in coloured_processes(gpu, caller):
                verdict = held.verdict if (held := verdicts.get(process.key)) else None
                of_host.append(Row(snapshot, gpu, process, style, is_callers(process, caller), verdict))
        rows += sorted(of_host, key=lambda row: (row.gpu.index, row.process.pid))
    return rows


def _rows_of_ended(observation: Observation) -> list[Row]:
    """Returns rows for the jobs that have just ended. Of many, the caller's and the latest are kept."""
    snapshot, caller = observation.snapshot, caller_on(observation.snapshot)
    ends = [
        event.job
        for event in reversed(observation.recent_events)
        if event.kind == "ended" and event.job and (snapshot.time - event.time).total_seconds() <= LINGER_SECONDS
    ]
    present = {process.key for _, process in snapshot.placements()} if ends else set()
    rows = (
        Row(snapshot, gpu, _without_figures(process), "dim", is_callers(process, caller), has_left=True)
        for job in ends
        for gpu, process in job.placements
        if process.key not in present
    )
    return sorted({row.key: row for row in rows}.values(), key=lambda row: not row.is_mine)[:MOST_ENDED_ROWS]


def _without_figures(process: Process) -> Process:
    return replace(process, ended=True, host=None, mps_limits=None, **dict.fromkeys(declared(Process)))


def clients_under_servers(rows: Sequence[Row]) -> Iterator[Row]:
    """Yields the rows with each MPS client right below its server, if that is among them."""
    servers: dict[tuple[str, int, int | None], list[Row]] = {
        (*row.key[:2], row.process.pid): [] for row in rows if row.process.mps_role == "server"
    }
    if not servers:
        yield from rows
        return
    others = []
    for row in rows:
        clients = servers.get((*row.key[:2], row.process.mps_server_pid)) if row.process.mps_role == "client" else None
        if clients is None:
            others.append(row)
        else:
            clients.append(replace(row, branch="└ "))
    for row in others:
        yield row
        yield from servers.get((*row.key[:2], row.process.pid), ())


def process_type(process: Process) -> str | None:
    """Returns a word for what the process is, or None for a plain compute process, as most are."""
    if process.ended or process.is_stopped:
        return "ended" if process.ended else "stopped"
    if process.mps_role:
        return f"MPS {process.mps_role}"
    if "graphics" in process.contexts:
        return "C+G" if process.computes else "graphics"
    return None


def workload(process: Process) -> str | None:
    if process.slurm_job_id:
        return f"slurm {process.slurm_job_id}"
    if process.pod_uid:
        return f"pod {process.pod_uid[:8]}"
    return process.container_id and f"{process.container_runtime or 'container'} {process.container_id[:12]}"
