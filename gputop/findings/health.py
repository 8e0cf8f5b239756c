"""GPUs that are sick."""

from collections.abc import Iterator

from gputop.base.text import listed
from gputop.findings.driver import KERNEL_LOG
from gputop.findings.rule import Limits, rule
from gputop.findings.wording import step
from gputop.history import History
from gputop.model import Finding, Gpu, Snapshot
from gputop.model.availability import BUSY_PERCENT, HARDWARE_XIDS, hardware_faults

SLOWDOWNS = {
    "hardware-thermal": "it is too hot",
    "power-brake": "its power supply cannot keep up",
    "software-thermal": "it or its memory is too hot",
    "hardware-slowdown": "it guards itself against heat or a lack of power",
}
GRAVE_SLOWDOWNS = ("hardware-thermal", "power-brake")  # these halve the clocks, or worse
MILD_XIDS = {63, 92}
APPLICATION_XIDS = {13, 31, 43, 45, 68, 109}
CALL_AN_ADMINISTRATOR = step(
    "Use another GPU. An administrator should read the kernel's log, then reset the card or reboot:", KERNEL_LOG
)


@rule("gpu-lost")
def gpu_lost(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    for gpu in snapshot.gpus:
        if gpu.state == "lost":
            reason = gpu.unavailable.get("processes", "gpu-lost")
            closed = reason == "no-permission"
            yield Finding(
                id=gpu_lost.id,
                severity="warning" if closed else "critical",
                confidence="certain",
                gpus=(gpu.index,),
                summary=f"GPU {gpu.index} is lost: the driver counts it, but cannot reach it.",
                evidence=(f"The driver's answer is {reason}.", *_identity(gpu)),
                fix=step("Use another GPU, or ask for access to this one:", "ls -l /dev/nvidia*")
                if closed
                else CALL_AN_ADMINISTRATOR,
            )


@rule("gpu-unresponsive")
def gpu_unresponsive(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    for gpu in snapshot.gpus:
        if gpu.state == "unresponsive":
            yield Finding(
                id=gpu_unresponsive.id,
                severity="critical",
                confidence="likely",
                gpus=(gpu.index,),
                summary=f"GPU {gpu.index} is unresponsive: a question to the driver about it has had no answer.",
                evidence=("It has been silent for longer than --timeout. Jobs on it may hang too.", *_identity(gpu)),
                fix=CALL_AN_ADMINISTRATOR,
            )


def _identity(gpu: Gpu) -> Iterator[str]:
    if gpu.bus_id:
        yield f"It was last seen at {gpu.bus_id}."


@rule("hardware-error", word="faulty")
def hardware_error(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    """Corrected errors are routine, and most Xids are a program's own fault."""
    for gpu in snapshot.gpus:
        if not (faults := list(hardware_faults(gpu))):
            continue
        xids = set(gpu.xids or ())
        is_grave = gpu.row_remap_failed or gpu.ecc_uncorrected_errors or (xids - MILD_XIDS) & HARDWARE_XIDS.keys()
        others = [
            f"Xid {xid} was seen too, which points to a program and not to the card."
            for xid in sorted(xids & APPLICATION_XIDS)
        ]
        replace = "Move work off it, and ask for the card to be replaced: a reset will not mend it."
        yield Finding(
            id=hardware_error.id,
            severity="critical" if is_grave else "warning",
            confidence="certain",
            gpus=(gpu.index,),
            summary=f"GPU {gpu.index} has a hardware error: {faults[0]}.",
            evidence=(
                f"The driver reports: {'; '.join(faults)}.",
                "Results computed on it may be wrong." if is_grave else "New work is safe meanwhile.",
                *others,
            ),
            fix=replace if gpu.row_remap_failed else CALL_AN_ADMINISTRATOR,
        )


@rule("throttling", word="slowed", rounds=(3, 6))
def throttling(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    """The power cap is left out: to reach it at full load is normal."""
    for gpu in snapshot.gpus:
        reasons = [reason for reason in SLOWDOWNS if reason in (gpu.clock_event_reasons or ())]
        is_grave = bool(reasons) and reasons[0] in GRAVE_SLOWDOWNS
        is_idle = gpu.load_percent is not None and gpu.load_percent < BUSY_PERCENT
        if not reasons or (is_idle and not is_grave):  # laptops report heat whenever they idle
            continue
        by_heat = any(reason.endswith("thermal") for reason in reasons)
        yield Finding(
            id=throttling.id,
            severity="critical" if is_grave else "warning",
            confidence="certain" if is_grave else "likely",
            gpus=(gpu.index,),
            summary=f"GPU {gpu.index} is slowed down, because {SLOWDOWNS[reasons[0]]}.",
            evidence=(f"The driver's reasons are {listed(reasons)}.", *_vital_signs(gpu)),
            fix=step(
                "Have its fans, filters and airflow checked. Meanwhile root can lower its power limit. See:"
                if by_heat
                else "Have its power supply, cables and cooling checked. These are its readings and limits:",
                f"nvidia-smi -i {gpu.index} -q -d POWER,TEMPERATURE",
            ),
        )


def _vital_signs(gpu: Gpu) -> Iterator[str]:
    if gpu.sm_clock_mhz is not None and gpu.sm_clock_max_mhz:
        yield f"Its clock is {gpu.sm_clock_mhz} MHz, and could be {gpu.sm_clock_max_mhz} MHz."
    if gpu.temperature_celsius is not None:
        yield f"Its temperature is {gpu.temperature_celsius:.0f} °C."
