"""What `gputop doctor` prints."""

import os
from collections.abc import Iterator

from gputop.base.text import counted, listed
from gputop.findings.cpu_fallback import blind_spot
from gputop.findings.diagnosis import RULES
from gputop.findings.placement import Placement
from gputop.findings.rule import Limits
from gputop.findings.wording import gpus_text
from gputop.model import Snapshot
from gputop.monitor import Observation
from gputop.output.text import Style, finding_lines, heading, unwrapped_code
from gputop.view.draw.ink import Line, paragraph
from gputop.view.parts.alerts import bullets, fix_passages

NEED_WATCHING = [rule.id for rule in RULES.values() if rule.needs_watching]


def machine_report(observation: Observation, limits: Limits, style: Style) -> str:
    snapshot = observation.snapshot
    lines = [heading(snapshot), *finding_lines(snapshot, style)]
    if snapshot.gpus:
        processes = len({process.pid for _, process in snapshot.placements()})
        looked_at = f"{counted(len(snapshot.gpus), 'GPU')} and {counted(processes, 'process', 'processes')}"
        unchecked = {*limits.disabled, *([] if observation.is_recorded else NEED_WATCHING), *observation.failed_rules}
        checked = listed(name for name in RULES if name not in unchecked)
        outcome = counted(len(snapshot.findings), "finding") if snapshot.findings else "No findings"
        lines += [[], [(f"{outcome} among {looked_at}.", "strong" if snapshot.findings else "good")]]
        if not snapshot.findings:
            lines += paragraph(f"Checked for {checked}.", style.prose_width)
        unseen = bullets(_unseen(observation, limits), style.prose_width)
        lines += [[("Not seen:", "plain")], *unseen] if unseen else []
    return style.text(lines)


def process_report(snapshot: Snapshot, placement: Placement, style: Style) -> str:
    """The snapshot has only that process's findings."""
    lines: list[Line] = [*paragraph(placement.answer, style.prose_width, "strong")]
    lines += bullets(placement.facts, style.prose_width)
    if placement.fix:
        lines += unwrapped_code(fix_passages(placement.fix, style.prose_width))
    return style.text([*lines, *finding_lines(snapshot, style)])


def _unseen(observation: Observation, limits: Limits) -> Iterator[str]:
    snapshot = observation.snapshot
    if observation.failed_rules:
        yield f"gputop failed to check for {listed(observation.failed_rules)}. GPUTOP_LOG=FILE keeps the reason."
    if not observation.is_recorded:
        yield f"{listed([*NEED_WATCHING, 'Xid events'])} show only with time: start `gputop record --detach`."
    closed = {
        p.pid for _, p in snapshot.placements() if not p.ended and (p.software is None or p.software.settings is None)
    }
    if closed:
        yield f"The libraries and settings of {counted(len(closed), 'process', 'processes')} are closed to you."
    if os.geteuid():
        yield "Without root, jobs on the CPU and holders of /dev/nvidia* can be told only among your own processes."
    if reason := blind_spot(snapshot):
        yield f"Jobs on the CPU cannot be told, since {reason}."
    for name, label in (
        ("memory_used_bytes", "memory"),
        ("ecc_uncorrected_errors", "ECC"),
        ("clock_event_reasons", "clock"),
    ):
        if indices := [gpu.index for gpu in snapshot.gpus if getattr(gpu, name) is None]:
            yield f"There are no {label} readings of {gpus_text(indices)}."
    if limits.disabled:
        yield f"The configuration turns off {listed(sorted(limits.disabled))}."
