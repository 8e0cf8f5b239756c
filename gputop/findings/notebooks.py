"""Tells whether a notebook runs a cell, and words the advice for one whose GPU rests."""

import re
from collections.abc import Sequence

from gputop.findings.wording import NOTEBOOK_CELL
from gputop.model import Job, Snapshot, ThreadStack

BUSY_PERCENT = 20  # a kernel at rest only answers its server's heartbeat
CELL_FACTS = {
    True: "A cell is running.",
    False: "No cell is seen to run, though one that only waits in `await` looks the same.",
    None: "It may be between cells, or in a cell that waits.",
}
CELL_ADVICE = {
    True: "If the cell should be done by now, interrupt it. The notebook keeps its variables.",
    False: "If you are done and it shows no running cell, shut its kernel down: closing the tab frees nothing.",
    None: "Look in the notebook to see whether a cell is running. Its memory stays taken until its kernel ends.",
}


def runs_a_cell(job: Job, snapshots: Sequence[Snapshot]) -> bool | None:
    """Its stacks tell, or else a busy CPU does. A cell that sleeps cannot be told from none without its stacks."""
    host = job.lead.host
    stacks = [each for snapshot in snapshots for each in snapshot.stacks if each.pid == job.lead.pid]
    if threads := [thread for each in stacks for thread in each.threads if thread.frames]:
        if any(map(_is_in_a_cell, threads)):
            return True
        # A cell in a top-level `await` is on no stack, but it wakes the main thread, which otherwise sleeps on.
        return None if host and host.main_thread_wakeups_per_second else False
    cpu_percent = (job.lead.cpu_percent or 0) + ((host and host.workers_cpu_percent) or 0)
    return True if cpu_percent >= BUSY_PERCENT else None


def _is_in_a_cell(thread: ThreadStack) -> bool:
    """Another thread may still run a function of a cell that is done. A deep stack may have lost IPython's frames."""
    return any(
        (frame.file.endswith("/interactiveshell.py") and frame.function.endswith("run_code"))
        or (thread.is_main and re.search(NOTEBOOK_CELL, frame.file))
        for frame in thread.frames
    )
