"""Rules that say why. Each is a pure function of a snapshot, its history and the user's limits."""

from collections.abc import Callable, Iterable

from gputop.findings import health, tensorflow
from gputop.findings.limits import Limits
from gputop.history import History
from gputop.model import Finding, Snapshot

Rule = Callable[[Snapshot, History, Limits], Iterable[Finding]]

RULES: dict[str, Rule] = {
    "gpu-lost": health.gpu_lost,
    "gpu-unresponsive": health.gpu_unresponsive,
    "tf-memory-hog": tensorflow.tf_memory_hog,
}
SEVERITIES = ("critical", "warning", "info")


def diagnose(snapshot: Snapshot, history: History, limits: Limits) -> tuple[Finding, ...]:
    """The worst come first. `history` includes the snapshot."""
    rules = (rule for name, rule in RULES.items() if name not in limits.disabled)
    found = (finding for rule in rules for finding in rule(snapshot, history, limits))
    return tuple(sorted(found, key=lambda finding: SEVERITIES.index(finding.severity)))
