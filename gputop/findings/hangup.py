"""The rule for a job that `nohup` does not protect."""

from collections.abc import Iterator

from gputop.findings.rule import RuleSettings, rule
from gputop.findings.wording import job_text, quoted, step, steps
from gputop.model import Finding, Snapshot
from gputop.model.programs import PROGRAMS
from gputop.trends import History

DISOWN = step("In the bash that started it, keep SIGHUP from all of that shell's jobs:", "disown -h -a")
NEXT_TIME = "Next time, start it in tmux, or with `setsid` in place of `nohup`."
TORCHRUN_OPTION = "A recent torchrun also survives with `--signals-to-handle SIGTERM,SIGINT,SIGQUIT`."


@rule("hangup-risk")
def hangup_risk(snapshot: Snapshot, history: History, rules: RuleSettings) -> Iterator[Finding]:
    for job in snapshot.jobs_where(lambda process: process.launcher_undid_nohup):
        if exposed := next((process for process in job.processes if process.launcher_undid_nohup), None):
            launcher = quoted(exposed.launcher_name or "Its launcher")
            is_torchrun = exposed.launcher_name in PROGRAMS["pytorch"].launchers
            yield Finding(
                id=hangup_risk.id,
                severity="info",
                confidence="likely",
                gpus=job.gpus,
                pid=job.lead.pid,
                pids=job.pids,
                summary=f"{job_text(job)} may end when its terminal closes, although it was started under nohup.",
                evidence=(
                    f"{launcher} (pid {exposed.launcher_pid}) no longer ignores SIGHUP, which is all that nohup does.",
                    "Its shell still has a terminal. Whether the shell has disowned it cannot be seen.",
                ),
                fix=steps(DISOWN, NEXT_TIME, TORCHRUN_OPTION if is_torchrun else None),
            )
