"""The rules for GPUs that are lost, silent, faulty or slowed down."""

from collections.abc import Iterator

from msgspec import Struct

from gputop.base.text import listed
from gputop.findings.driver import BLOCKED_FIX, KERNEL_LOG, POWER_FIX
from gputop.findings.rule import RuleSettings, rule
from gputop.findings.wording import smi_id, step, steps
from gputop.model import Finding, Gpu, Severity, Snapshot
from gputop.model.availability import BUSY_PERCENT
from gputop.model.health import Fault, Remedy, disabling_fault, hardware_faults, is_pinned_by_power_cap
from gputop.trends import History

SLOWDOWNS = {
    "hardware-thermal": "it is too hot",
    "power-brake": "its power supply cannot keep up",
    "software-thermal": "it or its memory is too hot",
    "hardware-slowdown": "it guards itself against heat or a lack of power",
}
GRAVE_SLOWDOWNS = ("hardware-thermal", "power-brake")  # these halve the clocks, or worse
PINNED = "its power cap pins it at its lowest clock"
APPLICATION_XIDS = {13, 31, 43, 45, 68}
READ_THE_LOG = step("Start no work on it. An administrator should first read the kernel's log:", KERNEL_LOG)
REMEDIES: dict[Remedy, str] = {
    "replace": "Stop using it, and ask for the card to be replaced: a reset will not mend it.",
    "reboot": steps(READ_THE_LOG, "Only a reboot brings it back. That ends the jobs on all GPUs, so agree on a time."),
    "drain": steps(READ_THE_LOG, "Let the jobs that span several GPUs end. The driver then says what else it needs."),
    "restart-job": step(
        "Restart only the job that met it. Other jobs and the card can go on. The kernel's log has its pid:", KERNEL_LOG
    ),
    "recover-imex": steps(
        READ_THE_LOG,
        "IMEX shares GPU memory between hosts, so its service needs attention on each of them.",
    ),
    "read-log": READ_THE_LOG,
}


class Loss(Struct, frozen=True):
    """Why a GPU is lost, and what to do about it."""

    cause: str
    fix: str
    severity: Severity = "critical"


LOSSES = {
    "gpu-lost": Loss(
        "it has fallen off the bus, or cannot be reached",
        steps(READ_THE_LOG, "A card that is off the bus cannot be reset, and comes back only with a reboot."),
    ),
    "insufficient-power": Loss("its power cables are not properly attached", POWER_FIX),
    "blocked-by-os": Loss("the operating system refuses access to it", BLOCKED_FIX, "warning"),
    "no-permission": Loss(
        "you may not open it", step("See who may open it, and ask for access:", "ls -l /dev/nvidia*"), "warning"
    ),
    "interrupt-error": Loss("its interrupts do not reach the driver", READ_THE_LOG),
}
OTHER_LOSS = Loss("the driver counts it, but cannot reach it", READ_THE_LOG)


def _remedy(remedy: Remedy, gpu: Gpu) -> str:
    return REMEDIES.get(remedy) or steps(
        READ_THE_LOG,
        step(
            "A reset fails while anything has the GPU open. Let its jobs end, and stop all monitors: gputop itself, "
            "`gputop serve`, `gputop record`, nvidia-smi and dcgm-exporter. Then reset this one card:",
            f"sudo nvidia-smi --gpu-reset -i {smi_id(gpu)}",
        ),
        "If that does not help, the machine needs a reboot.",
    )


@rule("gpu-lost")
def gpu_lost(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    for gpu in snapshot.gpus:
        if gpu.state == "lost":
            reason = gpu.unavailable.get("processes", "gpu-lost")
            loss = LOSSES.get(reason, OTHER_LOSS)
            faults = hardware_faults(gpu)
            if fault := disabling_fault(gpu):  # it says more than the failure of a call does
                loss = Loss(fault.text, _remedy(fault.remedy, gpu))
            yield Finding(
                id=gpu_lost.id,
                severity=loss.severity,
                confidence="certain",
                gpus=(gpu.index,),
                summary=f"GPU {gpu.index} is lost: {loss.cause}.",
                evidence=(f"The driver's answer is {reason}.", *_reported(faults), *_identity(gpu)),
                fix=loss.fix,
            )


@rule("gpu-unresponsive")
def gpu_unresponsive(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    for gpu in snapshot.gpus:
        if gpu.state == "unresponsive":
            yield Finding(
                id=gpu_unresponsive.id,
                severity="critical",
                confidence="likely",
                gpus=(gpu.index,),
                summary=f"GPU {gpu.index} is unresponsive: a question to the driver about it has had no answer.",
                evidence=("It has been silent for longer than --timeout. Jobs on it may hang too.", *_identity(gpu)),
                fix=steps(step("If it is only slow, a longer wait shows it:", "gputop --timeout 60"), READ_THE_LOG),
            )


def _reported(faults: list[Fault]) -> Iterator[str]:
    if faults:
        yield f"The driver reports: {'; '.join(fault.text for fault in faults)}."


def _identity(gpu: Gpu) -> Iterator[str]:
    if gpu.bus_id:
        yield f"It was last seen at {gpu.bus_id}."


@rule("hardware-error", word="faulty")
def hardware_error(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    """Finds faults of a card. Corrected errors are routine, and most Xids are a program's own fault."""
    for gpu in snapshot.gpus:
        faults = hardware_faults(gpu)
        if not faults or gpu.state == "lost":  # gpu-lost names them
            continue
        worst = faults[0]
        others = [
            f"Xid {xid} was seen too, which points to a program and not to the card."
            for xid in sorted(APPLICATION_XIDS.intersection(gpu.xids or ()))
        ]
        yield Finding(
            id=hardware_error.id,
            severity="critical" if worst.is_grave and not worst.is_past else "warning",
            confidence="possible" if worst.is_past else "certain",
            gpus=(gpu.index,),
            summary=f"GPU {gpu.index} {'once had' if worst.is_past else 'has'} a hardware error: {worst.text}.",
            evidence=(*_reported(faults), _consequence(worst, gpu), *others),
            fix=step("See on its host when that was, and whether it is still so:", KERNEL_LOG, "gputop doctor")
            if worst.is_past
            else _remedy(worst.remedy, gpu),
        )


def _consequence(fault: Fault, gpu: Gpu) -> str:
    if fault.is_past:
        age = "is over an hour old" if gpu.xids_age == "over-an-hour" else "has no date"
        return f"dcgm-exporter keeps its last Xid for ever. This one {age}, and may have been mended since."
    if fault.remedy == "restart-job":
        return "The driver has ended the work that met it, and nothing else is harmed."
    return "Results computed on it may be wrong." if fault.is_grave else "The work that runs on it is safe meanwhile."


@rule("throttling", word="throttled", rounds=(3, 6))
def throttling(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    """Finds a GPU that heat or its power supply slows down. To reach the power cap at full load is normal."""
    for gpu in snapshot.gpus:
        reasons = [reason for reason in SLOWDOWNS if reason in (gpu.clock_event_reasons or ())]
        is_grave = bool(reasons) and reasons[0] in GRAVE_SLOWDOWNS
        is_idle = gpu.load_percent is not None and gpu.load_percent < BUSY_PERCENT
        is_pinned = gpu.load_percent is not None and is_pinned_by_power_cap(gpu)
        if not (reasons or is_pinned) or (is_idle and not is_grave):  # laptops report heat whenever they idle
            continue
        yield Finding(
            id=throttling.id,
            severity="critical" if is_grave else "warning",
            confidence="certain" if is_grave else "likely",
            gpus=(gpu.index,),
            summary=f"GPU {gpu.index} is slowed down, because {SLOWDOWNS[reasons[0]] if reasons else PINNED}.",
            evidence=(f"The driver's reasons are {listed(reasons or ['power-cap'])}.", *_vital_signs(gpu)),
            fix=step(_what_to_check(reasons), f"nvidia-smi -i {gpu.index} -q -d POWER,TEMPERATURE"),
        )


def _what_to_check(reasons: list[str]) -> str:
    if not reasons:
        return "Its limit is far too low, or its power sensor is stuck, which switching the machine off may mend. See:"
    if any(reason.endswith("thermal") for reason in reasons):
        return "Have its fans, filters and airflow checked. Meanwhile root can lower its power limit. See:"
    return "Have its power supply, cables and cooling checked. These are its readings and limits:"


def _vital_signs(gpu: Gpu) -> Iterator[str]:
    if gpu.sm_clock_mhz is not None and gpu.sm_clock_max_mhz:
        yield f"Its clock is {gpu.sm_clock_mhz} MHz, and could be {gpu.sm_clock_max_mhz} MHz."
    if gpu.temperature_celsius is not None:
        yield f"Its temperature is {gpu.temperature_celsius:.0f} °C."
    if gpu.power_watts is not None and gpu.power_limit_watts:
        yield f"Its sensor reads {gpu.power_watts:.0f} W, and its limit is {gpu.power_limit_watts:.0f} W."
