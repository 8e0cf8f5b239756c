"""Makes the pictures in this folder from the demo, on a clock that is wound forward. Needs DejaVu Sans Mono."""

import math
import os
import time
from datetime import datetime, timezone
from pathlib import Path

from msgspec.structs import replace

from gputop.collect.sampling_options import StackRequest
from gputop.findings.rule import RuleSettings
from gputop.findings.source import unreadable
from gputop.findings.wording import who_all
from gputop.model.filters import Filters
from gputop.monitor import HostMonitor, Monitor, Observation
from gputop.output.compact import compact_text
from gputop.output.endings import ending_text
from gputop.output.report import report_text
from gputop.output.text import Style
from gputop.output.why import verdicts_text
from gputop.past.accounts.builder import JobsFileBuilder
from gputop.past.accounts.history import JobHistory
from gputop.sources import Sample
from gputop.sources.demo import Demo
from gputop.sources.demo_output import output_of
from gputop.trends import History
from gputop.view.dashboard import Dashboard
from gputop.view.draw.capabilities import Capabilities
from gputop.view.state import DashboardState
from screenshots.picture import picture

START = datetime(2026, 1, 5, 9, 30, tzinfo=timezone.utc).timestamp()
SECONDS = 178
SHOTS = {
    "small": (80, 24, []),
    "large": (160, 42, []),
    "details": (120, 46, [*["down"] * 3, "enter"]),
    "progress": (110, 33, ["enter"]),
    "places": (80, 24, [*["down"] * 3, "enter"]),
    "gpu": (120, 36, ["4"]),
    "host": (120, 36, ["H"]),
    "findings": (120, 36, ["a"]),
    "fleet": (120, 24, []),
}


def demo_after(seconds, *stack_requests):
    clock = iter([START, *(START + second for second in range(seconds))])
    demo = Demo(lambda: next(clock))
    demo.ask_for_stacks(stack_requests)
    monitor = Monitor(demo, RuleSettings(), interval=1)
    return [monitor.observe(0) for _ in range(seconds)][-1]


def demo_job(pid):
    demo, monitor, builder = Demo(lambda: START), HostMonitor(RuleSettings(), 10), JobsFileBuilder()
    for second in range(0, 1500, 10):
        builder.add(monitor.advance(Sample(demo.snapshot_at(second))))
    history = JobHistory(lambda since, until: [builder.file()], [])
    return history.in_full(*history.jobs(Filters(pids=[pid]), 0, math.inf))


def fleet(observation):
    """Parts of the demo under several names, and a host that is down."""
    snapshot, history = observation.snapshot, observation.history
    snapshot = replace(snapshot, findings=tuple(finding for finding in snapshot.findings if finding.gpus))
    parts = {"node01": "01234567", "node02": "1267", "node03": "2345", "node04": "467", "node05": "12"}
    shown = (replace(Filters(ids=list(ids)).apply(snapshot), host=name) for name, ids in parts.items())
    down = replace(unreadable("node06", "no answer for 5 s"), time=snapshot.time)
    return [*(Observation(each, history) for each in shown), Observation(down, History())]


def screens():
    """Yields each picture's name, its text with colour escapes, and its width."""
    observations, with_stacks = demo_after(SECONDS), demo_after(SECONDS, StackRequest(Filters()))
    for name, (columns, lines, keys) in SHOTS.items():
        dashboard = Dashboard(DashboardState())
        dashboard.state.made_up_output = output_of
        dashboard.state.look_into = lambda pid: None
        dashboard.update(fleet(*observations) if name == "fleet" else with_stacks if "enter" in keys else observations)
        for key in keys:
            dashboard.draw(columns, lines)
            dashboard.press(key)
        yield name, Style(Capabilities(), columns, is_terminal=True).text(dashboard.draw(columns, lines)), columns
    style = Style(Capabilities(), 100, is_terminal=True)
    for name, pid in (("why", 4370), ("stuck", 25660)):
        told = [verdict for verdict in with_stacks[0].verdicts if pid in verdict.pids]
        yield name, f"$ gputop why {pid}\n{verdicts_text(told, style)}", style.width
    [died] = [job for job in observations[0].snapshot.ended_jobs if job.ending.is_failure]
    told = ending_text(died.ending, style, who_all(died.processes))
    yield "ending", f"$ gputop why {died.pids[0]}\n{told}", style.width
    yield "compact", f"$ gputop -c\n{compact_text(observations, style)}", style.width
    yield "report", f"$ gputop jobs 4370\n{report_text(demo_job(4370), style, is_running=True)}", style.width


def main():
    os.environ["TZ"] = "UTC"
    time.tzset()
    for name, screen, columns in screens():
        picture(screen, columns).save(Path(__file__).with_name(f"{name}.png"), optimize=True)


if __name__ == "__main__":
    main()
