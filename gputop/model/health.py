"""Finds a GPU's hardware faults, and decides whether they keep new work off it."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gputop.base.text import counted
from gputop.model import Gpu

Remedy = Literal["replace", "reboot", "reset", "drain", "recover-imex", "restart-job", "read-log"]


class Fault(Struct, frozen=True):
    """A hardware fault. With `is_grave`, results may be wrong. With `is_past`, it may have been mended since."""

    text: str
    remedy: Remedy = "reset"
    is_grave: bool = True
    is_past: bool = False


# The remedies are those of NVIDIA's Xid catalog. It says to ignore 92, since ECC has mended those errors.
XIDS = {
    48: Fault("a memory error that ECC could not mend"),
    63: Fault("a faulty part of memory was retired", is_grave=False),
    64: Fault("a faulty part of memory could not be retired"),
    74: Fault("an NVLink fault"),
    79: Fault("it fell off the bus", "reboot"),
    94: Fault("a contained memory error", "restart-job", is_grave=False),
    95: Fault("an uncontained memory error"),
    110: Fault("a fault in its security processor"),
    119: Fault("its firmware timed out"),
    120: Fault("its firmware failed"),
    136: Fault("an NVLink could not be brought up"),
    140: Fault("a memory error that it could not recover from"),
    143: Fault("it could not be initialized"),
    154: Fault("it needs recovery"),
    155: Fault("an NVLink was taken down"),
    156: Fault("a faulty part of the chip was retired", is_grave=False),
    158: Fault("a fatal timeout"),
}
RECOVERY_XID = 154
RECOVERIES = {
    "reset": Fault("the driver asks for a reset"),
    "reboot": Fault("the driver asks for a reboot of the machine", "reboot"),
    "drain-p2p": Fault("the driver asks that its peer-to-peer traffic be drained (drain-p2p)", "drain"),
    "drain-and-reset": Fault("the driver asks that it be drained and then reset", is_grave=False),
    "recover-imex": Fault("the driver asks that its IMEX domain be recovered", "recover-imex"),
}
LOWEST_CLOCK_SHARE = 0.25


def hardware_faults(gpu: Gpu) -> list[Fault]:
    """Returns the GPU's faults, the worst first."""
    return sorted(_faults(gpu), key=_mildness)


def _mildness(fault: Fault) -> tuple[bool, ...]:
    """Sorts faults, so that what only a reboot or a new card can mend comes before what a reset can."""
    is_mended_in_place = fault.remedy not in ("replace", "reboot")
    return fault.is_past, not fault.is_grave, is_mended_in_place, fault.remedy == "restart-job"


def _faults(gpu: Gpu) -> Iterator[Fault]:
    if gpu.row_remap_failed:
        yield Fault("a faulty row of memory could not be remapped", "replace")
    if (action := gpu.recovery_action or "none") != "none":
        yield RECOVERIES.get(action, Fault("the driver asks for a recovery that gputop does not know", "read-log"))
    xids = [xid for xid in gpu.xids or () if xid in XIDS and (xid != RECOVERY_XID or not gpu.recovery_action)]
    # A contained error is counted too, and has done all its harm.
    is_contained = 94 in xids and not any(XIDS[xid].is_grave for xid in xids)
    if gpu.ecc_uncorrected_errors and not (is_contained and gpu.ecc_uncorrected_errors == 1):
        yield Fault(f"{counted(gpu.ecc_uncorrected_errors, 'memory error')} that ECC could not mend")
    for xid in xids:
        yield replace(XIDS[xid], text=f"Xid {xid}, {XIDS[xid].text}", is_past=gpu.xids_age != "recent")
    if gpu.row_remap_pending or gpu.page_retirement_pending:
        yield Fault("faulty memory waits for a reset to be set aside", is_grave=False)


def disabling_fault(gpu: Gpu) -> Fault | None:
    """Returns the worst of the faults that keep new work off the GPU."""
    is_long_ago = gpu.xids_age == "over-an-hour"
    faults = (fault for fault in hardware_faults(gpu) if not (fault.is_past and is_long_ago))
    return next((fault for fault in faults if fault.remedy != "restart-job"), None)


def is_out_of_service(gpu: Gpu) -> bool:
    """Whether the GPU needs an administrator before it can take work."""
    return gpu.state == "lost" or gpu.compute_mode == "prohibited" or disabling_fault(gpu) is not None


def is_pinned_by_power_cap(gpu: Gpu) -> bool:
    """Whether a power cap holds the clock at its very bottom, which means a wrong limit or power sensor.

    An ordinary cap takes only a third or a half off the clock.
    """
    clock, top = gpu.sm_clock_mhz, gpu.sm_clock_max_mhz
    is_lowest = clock is not None and top is not None and clock <= LOWEST_CLOCK_SHARE * top
    return is_lowest and "power-cap" in (gpu.clock_event_reasons or ())
