"""Whether a GPU is free."""

from gputop.model import Gpu
from gputop.units import GIB, size_text

BUSY_PERCENT = 10
LARGE_UNEXPLAINED = GIB


def why_not_free(gpu: Gpu) -> str | None:
    """None if the GPU is sound and empty. A desktop does not count."""
    if gpu.state != "ok":
        return f"it is {gpu.state}"
    if gpu.processes is None or gpu.processes_partial or gpu.reading_age_seconds:
        return "its processes cannot be read"
    if gpu.compute_mode == "prohibited":
        return "compute is prohibited on it"
    if any(process.computes for process in gpu.processes):
        return "it is in use"
    if (gpu.memory_unattributed_bytes or 0) >= LARGE_UNEXPLAINED:
        return f"{size_text(gpu.memory_unattributed_bytes or 0)} are used by no visible process"
    if not gpu.processes and (gpu.utilization_percent or 0) >= BUSY_PERCENT:
        return "it is busy with work that cannot be seen from here"
    return None
