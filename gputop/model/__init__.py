"""What gputop knows about one host at one moment. The names are the JSON's, and unknown is None, never 0."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from datetime import datetime, timezone
from typing import Any, Literal, NamedTuple

SCHEMA = 1
NOT_IN_SOURCE = "not-in-source"
GENERATIONS = {
    "Kepler": 3, "Maxwell": 5, "Pascal": 6, "Volta": 7, "Turing": 7, "Ampere": 8, "Ada Lovelace": 8, "Hopper": 9,
    "Blackwell": 10,
}  # fmt: skip

GpuState = Literal["ok", "lost", "unresponsive"]
Severity = Literal["info", "warning", "critical"]
Confidence = Literal["certain", "likely", "possible"]
Context = Literal["compute", "graphics", "mps"]
ProcessKey = tuple[int, datetime | None]


@dataclass(frozen=True, kw_only=True)
class Software:
    """What a process has loaded. The libraries and settings of another user's process are None."""

    frameworks: tuple[str, ...] = ()
    version: str | None = None
    cuda_build: bool | None = None
    cuda_version: str | None = None
    cuda_libraries: tuple[str, ...] | None = None
    settings: Mapping[str, str] | None = field(default=None, hash=False)


@dataclass(frozen=True, kw_only=True)
class Process:
    """One process on one GPU. Only the driver's figures are known of a pid that cannot be seen from here."""

    pid: int
    user: str | None = None
    uid: int | None = None
    name: str | None = None
    command: str | None = None
    contexts: tuple[Context, ...] = ()
    mps_role: Literal["server", "client"] | None = None
    mps_server_pid: int | None = None
    mig_uuid: str | None = None
    framework: str | None = None
    gpu_memory_bytes: int | None = None
    sm_percent: float | None = None
    cpu_percent: float | None = None
    host_memory_bytes: int | None = None
    start_time: datetime | None = None
    parent_pid: int | None = None
    launcher_pid: int | None = None
    container_id: str | None = None
    container_runtime: str | None = None
    pod_uid: str | None = None
    slurm_job_id: str | None = None
    software: Software | None = None

    @property
    def key(self) -> ProcessKey:
        """Tells this process from a later one with the same pid."""
        return self.pid, self.start_time

    @property
    def computes(self) -> bool:
        return self.contexts != ("graphics",)

    @property
    def settings(self) -> Mapping[str, str]:
        """The GPU settings that it is known to have started with."""
        return (self.software and self.software.settings) or {}


@dataclass(frozen=True, kw_only=True)
class Bystander:
    """A process that computes on no GPU, but is busy in a framework or may hold memory that nothing explains."""

    process: Process
    gpu_relative_pid: int | None = None
    holds_gpu_files: bool = False


@dataclass(frozen=True, kw_only=True)
class Claimant:
    """Who holds a GPU through gputop. `memory_bytes` is None for the whole, and `taken_bytes` is in use so far."""

    pid: int
    user: str | None = None
    name: str | None = None
    mig_uuid: str | None = None
    memory_bytes: int | None = None
    taken_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class Waiter:
    """Who queues for GPUs through gputop. `uuids` are those that would suit."""

    pid: int
    user: str | None = None
    since: datetime
    gpu_count: int
    memory_bytes: int | None = None
    uuids: tuple[str, ...] = ()
    suspended: bool = False


@dataclass(frozen=True, kw_only=True)
class MigDevice:
    """A part of a GPU. Its processes are in the parent's list."""

    index: int | None = None
    uuid: str | None = None
    profile: str | None = None
    gpu_instance_id: int | None = None
    compute_instance_id: int | None = None
    memory_total_bytes: int | None = None
    memory_used_bytes: int | None = None
    memory_free_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """One card. `unavailable` gives the reason for each field that is None."""

    index: int
    uuid: str | None = None
    name: str | None = None
    bus_id: str | None = None
    compute_capability: str | None = None
    architecture: str | None = None
    state: GpuState = "ok"
    reading_age_seconds: float = 0
    utilization_percent: float | None = None
    memory_bus_percent: float | None = None
    encoder_percent: float | None = None
    decoder_percent: float | None = None
    temperature_celsius: float | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    fan_percent: float | None = None
    memory_total_bytes: int | None = None
    memory_used_bytes: int | None = None
    memory_free_bytes: int | None = None
    memory_reserved_bytes: int | None = None
    memory_unattributed_bytes: int | None = None
    sm_clock_mhz: int | None = None
    sm_clock_max_mhz: int | None = None
    memory_clock_mhz: int | None = None
    performance_state: str | None = None
    clock_event_reasons: tuple[str, ...] | None = None
    compute_mode: str | None = None
    ecc_corrected_errors: int | None = None
    ecc_uncorrected_errors: int | None = None
    row_remap_pending: bool | None = None
    row_remap_failed: bool | None = None
    page_retirement_pending: bool | None = None
    xids: tuple[int, ...] | None = None
    pcie_generation: int | None = None
    pcie_generation_max: int | None = None
    pcie_width: int | None = None
    pcie_width_max: int | None = None
    mig_enabled: bool | None = None
    mig_devices: tuple[MigDevice, ...] = ()
    claims: tuple[Claimant, ...] = ()
    processes: tuple[Process, ...] | None = None
    processes_partial: bool = False
    unavailable: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def uuids(self) -> list[str]:
        """Its own and its MIG devices', as far as they are known."""
        return [uuid for uuid in (self.uuid, *(mig.uuid for mig in self.mig_devices)) if uuid]

    @property
    def generation(self) -> int | None:
        """The major part of the compute capability: 7 is Volta and Turing."""
        major = (self.compute_capability or "").partition(".")[0]
        return int(major) if major.isdecimal() and len(major) < 4 else GENERATIONS.get(self.architecture or "")

    @property
    def before_volta(self) -> bool:
        return self.generation is not None and self.generation < 7


@dataclass(frozen=True, kw_only=True)
class System:
    """The host's own load."""

    cpu_count: int | None = None
    cpu_percent: float | None = None
    load_average: float | None = None
    memory_total_bytes: int | None = None
    memory_used_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something worth knowing, and what to do about it. The indented lines of `fix` can be pasted."""

    id: str
    severity: Severity
    confidence: Confidence
    gpus: tuple[int, ...] = ()
    pid: int | None = None
    summary: str
    evidence: tuple[str, ...] = ()
    fix: str


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """One host at one moment. If it has no GPUs, a finding says why."""

    schema: int = SCHEMA
    time: datetime
    host: str
    demo: bool = False
    driver_version: str | None = None
    cuda_version: str | None = None
    system: System | None = None
    gpus: tuple[Gpu, ...] = ()
    waiters: tuple[Waiter, ...] = ()
    bystanders: tuple[Bystander, ...] = ()
    findings: tuple[Finding, ...] = ()

    def placements(self) -> Iterator[tuple[Gpu, Process]]:
        """Each process with each GPU that it is on."""
        return ((gpu, process) for gpu in self.gpus for process in gpu.processes or ())

    def to_dict(self) -> dict[str, Any]:
        """The JSON document."""
        document: dict[str, Any] = _plain(self)
        return document


class ProcessDetails(NamedTuple):
    """Read on request, and no part of a snapshot. `ancestors` are pids and commands, the parent first."""

    command: str
    working_directory: str | None
    ancestors: tuple[tuple[int, str], ...]


class Traffic(NamedTuple):
    """Read on request, and no part of a snapshot."""

    pcie_sent_bytes_per_second: int | None = None
    pcie_received_bytes_per_second: int | None = None
    nvlink_sent_bytes_per_second: int | None = None
    nvlink_received_bytes_per_second: int | None = None


def now() -> datetime:
    """To the millisecond, as the JSON has it."""
    moment = datetime.now(timezone.utc)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return {name: _plain(item) for name, item in (vars(value) if is_dataclass(value) else value).items()}
