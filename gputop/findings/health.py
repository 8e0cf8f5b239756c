"""GPUs that are sick."""

from collections.abc import Iterator

from gputop.findings.driver import KERNEL_LOG
from gputop.findings.limits import Limits
from gputop.findings.wording import step
from gputop.history import History
from gputop.model import Finding, Gpu, Snapshot

CALL_AN_ADMINISTRATOR = step(
    "Use another GPU. An administrator should read the kernel's log, then reset the card or reboot:", KERNEL_LOG
)


def gpu_lost(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    for gpu in snapshot.gpus:
        if gpu.state == "lost":
            reason = gpu.unavailable.get("processes", "gpu-lost")
            closed = reason == "no-permission"
            yield Finding(
                id="gpu-lost",
                severity="warning" if closed else "critical",
                confidence="certain",
                gpus=(gpu.index,),
                summary=f"GPU {gpu.index} is lost: the driver counts it, but cannot reach it.",
                evidence=(f"The driver's answer is {reason}.", *_identity(gpu)),
                fix=step("Use another GPU, or ask for access to this one:", "ls -l /dev/nvidia*")
                if closed
                else CALL_AN_ADMINISTRATOR,
            )


def gpu_unresponsive(snapshot: Snapshot, history: History, limits: Limits) -> Iterator[Finding]:
    for gpu in snapshot.gpus:
        if gpu.state == "unresponsive":
            yield Finding(
                id="gpu-unresponsive",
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
