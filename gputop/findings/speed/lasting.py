"""Renews the verdicts while gputop keeps running, keeps them from flickering, and reports those that last."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from gputop.base.log import log_failure
from gputop.base.units import duration_text
from gputop.findings.rule import RuleSettings, rule
from gputop.model import Finding, ProcessKey, Snapshot
from gputop.model.verdict import Verdict
from gputop.trends import RECENT_INTERVALS, RECENT_SECONDS, History
from gputop.trends.tracks import CurrentVerdict

FIRST_SECONDS = 2.5  # three readings at the usual pace
RENEW_SECONDS = 4.5  # every fifth reading, since judging all jobs costs more than a snapshot does
STACKS_SECONDS = 15  # by then a verdict has been renewed with the first stacks
SLOW = ("input-bound", "host-bound", "storage-bound", "transfer-bound", "cpu-starved")
FAST_TO_CHANGE = ("stopped", "unknown")


def with_verdicts(history: History) -> History:
    """Returns the history with new verdicts on the jobs of its last snapshot, if they are due."""
    now, recent = history.time or 0, history.recent
    pause = max(RENEW_SECONDS * history.crowding, RECENT_INTERVALS * history.interval)
    if not recent or now - recent[0].time.timestamp() < FIRST_SECONDS or now - history.judged_at < pause:
        return history
    try:
        return replace(history, verdicts=_judged(history, now), judged_at=now)
    except Exception:
        log_failure("judging the jobs")
        return replace(history, verdicts={}, judged_at=now)


def _judged(history: History, now: float) -> Mapping[ProcessKey, CurrentVerdict]:
    from gputop.findings.speed.judge import judge  # one snapshot never gets here
    from gputop.findings.speed.measures import Window

    window = Window(history.recent)
    judged = ((job, _steadied(history.verdict_of(job), judge(job, window), now)) for job in window.last.jobs)
    return {process.key: verdict for job, verdict in judged for process in job.processes}  # a filter may hide any rank


def _steadied(current: CurrentVerdict | None, verdict: Verdict, now: float) -> CurrentVerdict:
    """Keeps the old verdict until another has come twice in a row. A less sure one must also outlast the window."""
    if current is None:
        return CurrentVerdict(verdict, now)
    is_same = verdict.id == current.verdict.id
    is_weaker = verdict.confidence == "possible" and current.verdict.confidence != "possible"
    is_plain = verdict.id == "stopped" or current.verdict.id in FAST_TO_CHANGE
    doubted_since = current.doubted_since or now
    has_lasted = now - doubted_since > (RECENT_SECONDS if is_weaker else 0)
    if (is_same and not is_weaker) or is_plain or has_lasted:
        return CurrentVerdict(verdict, current.since if is_same else now)
    return replace(current, doubted_since=doubted_since)


@rule("slow-job", after_seconds=120, needs_watching=True)
def slow_job(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    for job, current in history.jobs_judged(snapshot, *SLOW):
        if current.verdict.confidence == "possible":
            continue
        if _seconds(current, history) >= rules.wait_of(slow_job) and not (job.lead.is_notebook or job.lead.is_server):
            yield _finding(slow_job.id, current, history)


@rule("stuck-job", word="stuck", after_seconds=300, needs_watching=True)
def stuck_job(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    for job, current in history.jobs_judged(snapshot, "stuck"):
        # A finding is announced only once, so it waits for its lines. Stacks are asked for after the first verdict.
        seconds = _seconds(current, history)
        may_be_sampled = not seconds or any(each.pid in job.pids for each in snapshot.stacks)
        awaits_lines = may_be_sampled and current.verdict.where_unavailable == "not-live"
        if seconds >= max(rules.wait_of(stuck_job), STACKS_SECONDS if awaits_lines else 0):
            yield _finding(stuck_job.id, current, history)


def _seconds(current: CurrentVerdict, history: History) -> float:
    return (history.time or 0) - current.since


def _finding(name: str, current: CurrentVerdict, history: History) -> Finding:
    verdict = current.verdict
    gain = (f"Without that limit it could run about {verdict.speedup:g} times as fast.",) if verdict.speedup else ()
    seconds = _seconds(current, history)
    return Finding(
        id=name,
        severity="warning" if name == stuck_job.id else "info",
        confidence="likely" if seconds >= stuck_job.after_seconds else verdict.confidence,
        gpus=verdict.gpus,
        pid=verdict.pids[0],
        pids=verdict.pids,
        summary=verdict.summary,
        evidence=(f"It has been {verdict.id} for {duration_text(seconds)}.", *verdict.evidence, *gain),
        fix=verdict.fix or "",
    )
