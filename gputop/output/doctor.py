"""What `gputop doctor` prints."""

import os
from collections.abc import Iterator

from gputop.base.text import counted, listed
from gputop.findings import RULES
from gputop.findings.cpu_fallback import blind_spot
from gputop.findings.limits import Limits
from gputop.findings.placement import Placement
from gputop.findings.wording import gpus_text
from gputop.model import Snapshot
from gputop.output.text import Style, finding_lines, heading, unwrapped_code
from gputop.view.draw.ink import Line, paragraph
from gputop.view.parts.alerts import bullets, fix_passages

NEED_WATCHING = ("idle-holder", "memory-growth")


def machine_report(snapshot: Snapshot, limits: Limits, style: Style) -> str:
    lines = [heading(snapshot), *finding_lines(snapshot, style)]
    if snapshot.gpus:
        processes = len({process.pid for _, process in snapshot.placements()})
        looked_at = f"{counted(len(snapshot.gpus), 'GPU')} and {counted(processes, 'process', 'processes')}"
        checked = listed(name for name in RULES if name not in limits.disabled and name not in NEED_WATCHING)
        outcome = counted(len(snapshot.findings), "finding") if snapshot.findings else "No findings"
        lines += [[], [(f"{outcome} among {looked_at}.", "strong" if snapshot.findings else "good")]]
        if not snapshot.findings:
            lines += paragraph(f"Checked for {checked}.", style.prose_width)
        lines += [[("Not seen:", "plain")], *bullets(_unseen(snapshot, limits), style.prose_width)]
    return style.text(lines)


def process_report(snapshot: Snapshot, placement: Placement, style: Style) -> str:
    """The snapshot has only that process's findings."""
    lines: list[Line] = [*paragraph(placement.answer, style.prose_width, "strong")]
    lines += bullets(placement.facts, style.prose_width)
    if placement.fix:
        lines += unwrapped_code(fix_passages(placement.fix, style.prose_width))
    return style.text([*lines, *finding_lines(snapshot, style)])


def _unseen(snapshot: Snapshot, limits: Limits) -> Iterator[str]:
    yield f"{listed([*NEED_WATCHING, 'Xid events'])} show only with time: leave the dashboard running."
    closed = {p.pid for _, p in snapshot.placements() if p.software is None or p.software.settings is None}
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
