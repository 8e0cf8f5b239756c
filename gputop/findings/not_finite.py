"""The rule for a job that runs on with a loss or a gradient that is no longer a number."""

from collections.abc import Iterator

from gputop.findings.rule import RuleSettings, rule
from gputop.findings.wording import job_text, quoted, steps
from gputop.model import Finding, Snapshot
from gputop.trends import History

OUTLOOKS = {
    "loss": "Weights that have become NaN stay so, and checkpoints that it writes from now on may be useless.",
    "gradient norm": "With fp16, such steps are skipped, so it learns nothing. Otherwise its weights become NaN.",
}
FIX = steps(
    "Look at its output to see when that began, and keep a copy of the last checkpoint from before.",
    "If it does not recover, stop it and resume from there, with a lower learning rate, clipped gradients, or bf16 in "
    "place of fp16. If it fails at the same step again, look at that batch.",
)


@rule("loss-not-finite")
def loss_not_finite(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    for job in snapshot.jobs_where(lambda process: process.progress):
        process = next((each for each in job.processes if each.progress and each.progress.not_finite), None)
        if not (process and (progress := process.progress) and progress.not_finite):
            continue
        place = "" if progress.step is None else f", up to step {progress.step:,}"
        yield Finding(
            id=loss_not_finite.id,
            severity="warning",
            confidence="certain" if progress.not_finite == "loss" else "likely",
            gpus=job.gpus,
            pid=job.lead.pid,
            pids=job.pids,
            summary=f"The {progress.not_finite} of {job_text(job)} has become NaN or infinite.",
            evidence=(
                f"It is so in each of the last few lines of {quoted(process.log or 'its output')}{place}.",
                OUTLOOKS[progress.not_finite],
            ),
            fix=FIX,
        )
