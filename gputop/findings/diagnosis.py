"""Runs all the rules on a snapshot."""

from collections.abc import Iterable

from msgspec import Struct

from gputop.base.log import log_failure
from gputop.findings import (
    cpu_fallback,
    failures,
    given_gpus,
    growth,
    hangup,
    health,
    host_memory,
    left_behind,
    link,
    mps,
    mps_clients,
    not_finite,
    over_time,
    reservations,
    tensorflow,
    time_limit,
    unbalanced_memory,
    unreleased_memory,
    wasted_memory,
)
from gputop.findings.rule import RuleSettings
from gputop.findings.speed import lasting
from gputop.model import Finding, Snapshot
from gputop.trends import History

# Among findings of one severity, this is also their order.
RULES = {
    rule.id: rule
    for rule in (
        health.gpu_lost,
        health.gpu_unresponsive,
        health.hardware_error,
        failures.job_failed,
        not_finite.loss_not_finite,
        tensorflow.tf_memory_hog,
        cpu_fallback.cpu_fallback,
        lasting.stuck_job,
        unreleased_memory.orphaned_memory,
        left_behind.left_behind,
        unreleased_memory.job_stopped,
        time_limit.past_time_limit,
        given_gpus.wrong_gpu,
        wasted_memory.no_headroom,
        mps_clients.mps_near_limit,
        host_memory.host_memory_low,
        host_memory.shared_memory_low,
        growth.memory_growth,
        health.throttling,
        link.slow_link,
        mps.mps_pre_volta,
        mps_clients.mps_bypassed,
        over_time.idle_holder,
        unreleased_memory.unattributed_memory,
        given_gpus.unused_gpus,
        wasted_memory.stray_context,
        unbalanced_memory.unbalanced_memory,
        lasting.slow_job,
        hangup.hangup_risk,
        reservations.framework_reservation,
    )
}
SEVERITIES = ("critical", "warning", "info")


class Diagnosis(Struct, frozen=True):
    findings: tuple[Finding, ...]
    failed_rules: tuple[str, ...] = ()


def diagnose(snapshot: Snapshot, history: History, rules: RuleSettings) -> Diagnosis:
    """Runs the rules. `history` includes the snapshot. A rule that fails costs only its own findings."""
    findings: list[Finding] = []
    failed = []
    for rule in (rule for rule in RULES.values() if rule.id not in rules.disabled):
        try:
            findings += rule.check(snapshot, history, rules)
        except Exception:
            log_failure(f"the rule {rule.id}")
            failed.append(rule.id)
    return Diagnosis(worst_first(findings), tuple(failed))


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    ids = list(RULES)
    return tuple(sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), ids.index(f.id), f.gpus, f.pid or 0)))
