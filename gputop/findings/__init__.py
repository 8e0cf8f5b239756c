"""Rules that say why. Each is a pure function of a snapshot, its history and the user's limits."""

from collections.abc import Callable, Iterable

from gputop.findings import cpu_fallback, crowding, health, mps, reservations, tensorflow, trends
from gputop.findings.limits import Limits
from gputop.history import History
from gputop.model import Finding, Snapshot

Rule = Callable[[Snapshot, History, Limits], Iterable[Finding]]

# Among findings of one severity, this is also their order.
RULES: dict[str, Rule] = {
    "gpu-lost": health.gpu_lost,
    "gpu-unresponsive": health.gpu_unresponsive,
    "hardware-error": health.hardware_error,
    "tf-memory-hog": tensorflow.tf_memory_hog,
    "cpu-fallback": cpu_fallback.cpu_fallback,
    "no-headroom": crowding.no_headroom,
    "memory-growth": trends.memory_growth,
    "throttling": health.throttling,
    "mps-pre-volta": mps.mps_pre_volta,
    "idle-holder": trends.idle_holder,
    "unattributed-memory": crowding.unattributed_memory,
    "stray-context": crowding.stray_context,
    "framework-reservation": reservations.framework_reservation,
}
SEVERITIES = ("critical", "warning", "info")


def diagnose(snapshot: Snapshot, history: History, limits: Limits) -> tuple[Finding, ...]:
    """`history` includes the snapshot."""
    rules = (rule for name, rule in RULES.items() if name not in limits.disabled)
    return worst_first(finding for rule in rules for finding in rule(snapshot, history, limits))


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    ids = list(RULES)
    return tuple(sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), ids.index(f.id), f.gpus, f.pid or 0)))
