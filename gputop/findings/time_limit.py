"""The rule for a job that Slurm will end before it is done."""

import math
from collections.abc import Iterator

from gputop.base.units import HOUR, duration_text
from gputop.findings.rule import RuleSettings, rule
from gputop.findings.wording import job_text, steps
from gputop.model import Finding, Snapshot
from gputop.model.progress import Progress
from gputop.trends import History

MARGIN_SHARE, MARGIN_SECONDS = 0.1, 60  # a bar's estimate moves by this much
FEWEST_STEPS = 5  # the first ones compile and fill caches
RESERVE_SHARE = 0.2


@rule("past-time-limit", rounds=(3, 3))
def past_time_limit(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    for job in snapshot.jobs_where(lambda process: process.slurm_end_time):
        end = next((each.slurm_end_time for each in job.processes if each.slurm_end_time), None)
        if not (end and (progress := job.progress) and progress.run_seconds_left) or _has_just_begun(progress):
            continue
        needed, left = progress.run_seconds_left, (end - snapshot.time).total_seconds()
        if left <= 0 or needed - (progress.age_seconds or 0) <= left + max(MARGIN_SHARE * left, MARGIN_SECONDS):
            continue
        start = min(filter(None, (each.start_time for each in job.processes)), default=snapshot.time)
        whole = (1 + RESERVE_SHARE) * (needed + max((snapshot.time - start).total_seconds(), 0))
        yield Finding(
            id=past_time_limit.id,
            severity="warning",
            confidence="likely",
            gpus=job.gpus,
            pid=job.lead.pid,
            pids=job.pids,
            summary=f"{job_text(job)} will reach its time limit before it is done.",
            evidence=(
                f"By its own output it needs {duration_text(needed)} more.",
                f"Slurm will end it in {duration_text(left)}.",
            ),
            fix=steps(
                "Make sure that it saves a checkpoint before then, and that it can resume from there.",
                f"To do it all in one run, submit it with `--time={math.ceil(whole / HOUR)}:00:00`, if the partition "
                "allows that. Only an administrator can raise the limit of a job that runs.",
            ),
        )


def _has_just_begun(progress: Progress) -> bool:
    return progress.step is not None and progress.step < FEWEST_STEPS and (progress.epoch or 0) <= 1
