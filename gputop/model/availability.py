"""Decides whether a GPU or a MIG device is free for a new job, and says why not."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from gputop.base.units import GIB, MIB, size_text
from gputop.model import NOT_IN_SOURCE, Claimant, Gpu, MigDevice, Process, Snapshot, Traffic
from gputop.model.fields import declared
from gputop.model.health import disabling_fault

WHOLE_CARDS_WORK = ("utilization_percent", "memory_bus_percent", "power_watts", *Traffic._fields)
BUSY_PERCENT = 10
NEAR_FULL_SHARE = 0.03
SMALLEST_CONTEXT = 100 * MIB
LEAST_UNEXPLAINED, LEAST_UNEXPLAINED_SHARE = GIB, 0.02  # before 510, the driver's own reserve counts as used
# Parts of a desktop that have a compute context too, for video.
DESKTOP = ("gnome-remote-desktop", "gnome-shell", "kwin_", "Xorg", "Xwayland", "snapd-desktop", "xdg-desktop-portal")
MEMORY_UNREAD = "its memory cannot be read"
INCOMPLETE = "incomplete-readings"


def unexplained_bytes(gpu: Gpu) -> int:
    """Returns the memory that no visible process holds, or 0 if it is little enough to be the driver's overhead."""
    size = gpu.memory_unattributed_bytes or 0
    return size if _is_large(size, gpu.memory_total_bytes) and not has_system_managed_memory(gpu) else 0


def has_system_managed_memory(gpu: Gpu) -> bool:
    """Whether the OS keeps its own pages in the GPU's memory, as it does on Grace superchips."""
    return any(chip in (gpu.name or "") for chip in ("GH200", "GB200", "GB300"))


def is_occupant(process: Process) -> bool:
    """Whether the process makes a GPU count as taken. The parts of a desktop do not."""
    return process.computes and not (process.name or "").startswith(DESKTOP)


def has_unexplained_work(gpu: Gpu) -> bool:
    """Whether the GPU is busy although none of its listed processes can be the cause."""
    could_be_cause = any(process.sm_percent != 0 for process in gpu.processes or ())
    return (gpu.load_percent or 0) >= BUSY_PERCENT and not could_be_cause


class CudaDevice(Struct, frozen=True):
    """A device that CUDA can give to a job: a whole GPU, or one MIG device of it."""

    gpu: Gpu
    mig: MigDevice | None = None

    @property
    def readings(self) -> Gpu | MigDevice:
        return self.mig or self.gpu

    @property
    def uuid(self) -> str:
        return self.readings.uuid or ""

    @property
    def label(self) -> str:
        part = f"'s MIG device {self.mig.profile or self.mig.index}" if self.mig else ""
        return f"GPU {self.gpu.index}{part}"

    @property
    def load_percent(self) -> float | None:
        return self.mig.busy_percent if self.mig else self.gpu.load_percent

    @property
    def as_gpu(self) -> Gpu:
        """Itself as if it were a whole GPU. A MIG device keeps none of the work that its card does for others."""
        if not self.mig:
            return self.gpu
        own = {name: getattr(self.mig, name) for name in (*declared(MigDevice), "activity")}
        processes = tuple(process for process in self.processes if process.mig_uuid == self.mig.uuid)
        return replace(self.gpu, processes=processes, **own, **dict.fromkeys(WHOLE_CARDS_WORK))

    @property
    def mig_uuids(self) -> list[str | None]:
        """The UUIDs of the MIG devices that share its memory, which are those of one GPU instance, its own too."""
        instance = self.mig and self.mig.gpu_instance_id
        siblings = (mig for mig in self.gpu.mig_devices if instance is not None and mig.gpu_instance_id == instance)
        return [mig.uuid for mig in siblings] or ([self.mig.uuid] if self.mig else [])

    @property
    def processes(self) -> tuple[Process, ...]:
        """The processes that use its memory."""
        everyone, uuids = self.gpu.processes or (), self.mig_uuids
        return tuple(process for process in everyone if process.mig_uuid in uuids) if self.mig else everyone

    @property
    def claims(self) -> list[Claimant]:
        return [claim for claim in self.gpu.claims if not self.mig or claim.mig_uuid in (None, *self.mig_uuids)]

    @property
    def capacity(self) -> int | None:
        """The bytes that would be free if nothing were used."""
        used, free = self.readings.memory_used_bytes, self.readings.memory_free_bytes
        return None if used is None or free is None else used + free

    @property
    def spare(self) -> int | None:
        """The free bytes, less those that claims may still take."""
        promised = sum(max((claim.memory_bytes or 0) - claim.taken_bytes, 0) for claim in self.claims)
        free = self.readings.memory_free_bytes
        return None if free is None else max(free + self.system_bytes - promised, 0)

    @property
    def unowned_bytes(self) -> int:
        return (self.readings.memory_used_bytes or 0) - sum(p.gpu_memory_bytes or 0 for p in self.processes)

    @property
    def system_bytes(self) -> int:
        """The bytes that the OS keeps in it, and gives up when a job needs them."""
        is_known = all(process.gpu_memory_bytes is not None for process in self.processes)
        return max(self.unowned_bytes, 0) if is_known and has_system_managed_memory(self.gpu) else 0

    @property
    def is_near_full(self) -> bool:
        free, total = self.readings.memory_free_bytes, self.readings.memory_total_bytes
        return free is not None and bool(total) and free <= NEAR_FULL_SHARE * (total or 0)

    @property
    def fullness(self) -> float:
        return 1 - (self.spare or 0) / self.capacity if self.capacity else 0


def cuda_devices(gpus: Iterable[Gpu]) -> list[CudaDevice]:
    """Returns each GPU as a device, or its MIG devices if it has any."""
    return [CudaDevice(gpu, mig) for gpu in gpus for mig in gpu.mig_devices or (None,)]


def one_device_per_memory(gpus: Iterable[Gpu]) -> list[CudaDevice]:
    """The devices, less the MIG devices that share the memory of an earlier one."""
    return [device for device in cuda_devices(gpus) if not device.mig or device.mig.uuid == device.mig_uuids[0]]


def obstacle(device: CudaDevice, size: int | None = None) -> str | None:
    """Returns why a job cannot have the device to itself, or cannot have `size` bytes of it. None means that it can."""
    if reason := _unsoundness(device):
        return reason
    if claim := next((claim for claim in device.claims if size is None or claim.memory_bytes is None), None):
        return f"it is claimed by {claim.name or 'a job'} (pid {claim.pid}, {claim.user})"
    if not device.mig and has_unexplained_work(device.gpu):
        return "it is busy with work that cannot be seen from here"
    return _occupation(device) if size is None else _lack_of_room(device, size)


def looks_free(device: CudaDevice) -> bool:
    """Whether the device is free. If the source lists no processes at all, an empty and idle one counts as free."""
    if device.gpu.processes is None and device.gpu.unavailable.get("processes") == NOT_IN_SOURCE:
        is_empty = (device.readings.memory_used_bytes or 0) < SMALLEST_CONTEXT
        return is_empty and obstacle(replace(device, gpu=replace(device.gpu, processes=()))) is None
    return obstacle(device) is None


def with_free(snapshot: Snapshot) -> Snapshot:
    """Returns the snapshot with `free` set on each GPU. One that has it keeps it: its source may have known more."""
    if all(gpu.free is not None and not gpu.mig_devices for gpu in snapshot.gpus):
        return snapshot
    return replace(snapshot, gpus=tuple(_judged(gpu, is_filtered=snapshot.filtered) for gpu in snapshot.gpus))


def without_free(gpu: Gpu) -> Gpu:
    """Returns the GPU as yet to be judged, for one whose readings are changed."""
    return replace(gpu, free=None, mig_devices=tuple(replace(mig, free=None) for mig in gpu.mig_devices))


def free_gpus(snapshot: Snapshot) -> list[Gpu]:
    """Returns the GPUs that a job can be sent to: those that are free, and for which nobody queues."""
    awaited = {uuid for waiter in snapshot.waiters if not waiter.suspended for uuid in waiter.uuids}
    return [gpu for gpu in with_free(snapshot).gpus if gpu.free and gpu.uuid not in awaited]


def _judged(gpu: Gpu, *, is_filtered: bool) -> Gpu:
    may_lack_rows = gpu.has_filtered_memory or (is_filtered and gpu.memory_unattributed_bytes is None)

    def free(mig: MigDevice | None) -> bool | None:
        if (known := (mig or gpu).free) is not None:
            return known
        answer = _is_free(CudaDevice(gpu, mig))
        return None if answer and may_lack_rows else answer

    migs = tuple(replace(mig, free=free(mig)) for mig in gpu.mig_devices)
    whole = False if migs else free(None)
    reasons = {name: reason for name, reason in gpu.unavailable.items() if name != "free"}
    if whole is None:
        reasons["free"] = reasons.get("processes", INCOMPLETE)
    return replace(gpu, free=whole, mig_devices=migs, unavailable=reasons)


def _is_free(device: CudaDevice) -> bool | None:
    """Whether the device is free, or None if only a missing or an old reading speaks against that."""
    if device.claims or any(map(is_occupant, device.processes)):
        return False
    if looks_free(device):
        return True
    gpu = device.gpu
    as_if_whole = replace(gpu, processes=gpu.processes or (), processes_partial=False, reading_age_seconds=0)
    return None if obstacle(replace(device, gpu=as_if_whole)) in (None, MEMORY_UNREAD) else False


def _unsoundness(device: CudaDevice) -> str | None:
    gpu = device.gpu
    if gpu.state != "ok":
        return f"it is {gpu.state}"
    if not gpu.lists_all_processes:
        return "its processes cannot be read"
    # Unified memory has no figures of its own, and is none the worse for it.
    if device.capacity is None and (device.mig or gpu.unavailable.get("memory_free_bytes") != "not-supported"):
        return MEMORY_UNREAD
    if fault := disabling_fault(gpu):
        return f"it has a hardware error: {fault.text}"
    if gpu.compute_mode == "prohibited":
        return "compute is prohibited on it"
    return "it is in MIG mode" if gpu.mig_enabled and not device.mig else None


def _occupation(device: CudaDevice) -> str | None:
    if any(map(is_occupant, device.processes)):
        return "it is in use"
    unowned = device.unowned_bytes - device.system_bytes
    if _is_large(unowned, device.readings.memory_total_bytes):
        return f"{size_text(unowned)} are used by no visible process"
    return None


def _lack_of_room(device: CudaDevice, size: int) -> str | None:
    is_taken = device.claims or any(process.computes for process in device.processes)
    has_mps = any(process.mps_role == "server" for process in device.processes)
    if (device.gpu.compute_mode or "").startswith("exclusive") and is_taken and not has_mps:
        return "it is in exclusive mode, and taken"
    if device.spare is None:
        return "its free memory is unknown"
    if device.spare >= size:
        return None
    return f"only {size_text(device.spare)} are free" + (" of claims" if device.claims else "")


def _is_large(size: int, total: int | None) -> bool:
    return size >= max(LEAST_UNEXPLAINED, LEAST_UNEXPLAINED_SHARE * (total or 0))
