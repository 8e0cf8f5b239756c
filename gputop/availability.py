"""Whether a GPU is sound, and whether it is free."""

from collections.abc import Iterator

from gputop.model import Gpu
from gputop.text import counted
from gputop.units import GIB, size_text

BUSY_PERCENT = 10
LEAST_UNEXPLAINED, LEAST_UNEXPLAINED_SHARE = GIB, 0.02  # before 510, the driver's own reserve counts as used
HARDWARE_XIDS = {
    48: "a memory error that ECC could not mend",
    63: "a faulty part of memory was retired",
    64: "a faulty part of memory could not be retired",
    74: "an NVLink fault",
    79: "it fell off the bus",
    92: "many single-bit memory errors",
    94: "a contained memory error",
    95: "an uncontained memory error",
    119: "its firmware timed out",
    120: "its firmware failed",
    154: "it needs recovery",
}


def hardware_faults(gpu: Gpu) -> Iterator[str]:
    """The worst first."""
    if gpu.row_remap_failed:
        yield "a faulty row of memory could not be remapped"
    if gpu.ecc_uncorrected_errors:
        yield f"{counted(gpu.ecc_uncorrected_errors, 'memory error')} that ECC could not mend"
    yield from (f"Xid {xid}, {HARDWARE_XIDS[xid]}" for xid in gpu.xids or () if xid in HARDWARE_XIDS)
    if gpu.row_remap_pending or gpu.page_retirement_pending:
        yield "faulty memory waits for a reset to be set aside"


def unexplained_bytes(gpu: Gpu) -> int:
    """The memory that no visible process holds, if it is too much to be the driver's overhead, and else 0."""
    size = gpu.memory_unattributed_bytes or 0
    return size if size >= max(LEAST_UNEXPLAINED, LEAST_UNEXPLAINED_SHARE * (gpu.memory_total_bytes or 0)) else 0


def has_unexplained_work(gpu: Gpu) -> bool:
    """It is busy, and none of the listed processes can be the cause."""
    could_be_cause = any(process.sm_percent != 0 for process in gpu.processes or ())
    return (gpu.utilization_percent or 0) >= BUSY_PERCENT and not could_be_cause


def why_not_free(gpu: Gpu) -> str | None:
    """None if the GPU is sound and empty. A desktop does not count."""
    if gpu.state != "ok":
        return f"it is {gpu.state}"
    if gpu.processes is None or gpu.processes_partial or gpu.reading_age_seconds:
        return "its processes cannot be read"
    if fault := next(hardware_faults(gpu), None):
        return f"it has a hardware error: {fault}"
    if gpu.compute_mode == "prohibited":
        return "compute is prohibited on it"
    if any(process.computes for process in gpu.processes):
        return "it is in use"
    if size := unexplained_bytes(gpu):
        return f"{size_text(size)} are used by no visible process"
    return "it is busy with work that cannot be seen from here" if has_unexplained_work(gpu) else None
