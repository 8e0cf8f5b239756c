"""`--id`, `--user` and `--pid`. They hide rows after the rules have run, and change no figure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gputop.base.errors import UsageError
from gputop.model import Finding, Gpu, Process, Snapshot


class Filters(NamedTuple):
    ids: Sequence[str] = ()
    users: Sequence[str] = ()
    pids: Sequence[int] = ()

    def check(self, snapshots: Sequence[Snapshot]) -> None:
        """Raises if an id names no GPU. A GPU whose UUID cannot be read might be the one that is meant."""
        gpus = [gpu for snapshot in snapshots for gpu in snapshot.gpus]
        for wanted in self.ids if gpus else ():
            might_be = not wanted.isdecimal() and any(gpu.uuid is None and gpu.unavailable for gpu in gpus)
            if not might_be and not any(_is_named(gpu, wanted) for gpu in gpus):
                known = ", ".join(map(str, sorted({gpu.index for gpu in gpus})))
                raise UsageError(f"there is no GPU {wanted!r} (the indices are {known})")

    def apply(self, snapshot: Snapshot) -> Snapshot:
        if not any(self):
            return snapshot
        gpus = [gpu for gpu in snapshot.gpus if not self.ids or any(_is_named(gpu, id) for id in self.ids)]
        hidden = {process.pid for _, process in snapshot.placements() if not self._shows(process)}
        hidden |= {each.process.pid for each in snapshot.bystanders if not self._shows(each.process)}

        def concerns_us(finding: Finding) -> bool:
            on_shown_gpu = not finding.gpus or any(gpu.index in finding.gpus for gpu in gpus)
            return on_shown_gpu and finding.pid not in hidden

        return replace(
            snapshot,
            gpus=tuple(
                replace(gpu, processes=gpu.processes and tuple(filter(self._shows, gpu.processes))) for gpu in gpus
            ),
            bystanders=tuple(each for each in snapshot.bystanders if each.process.pid not in hidden),
            findings=tuple(filter(concerns_us, snapshot.findings)),
        )

    def _shows(self, process: Process) -> bool:
        is_theirs = not self.users or process.user in self.users or str(process.uid) in self.users
        return is_theirs and (not self.pids or process.pid in self.pids)


def _is_named(gpu: Gpu, wanted: str) -> bool:
    if wanted.isdecimal():
        return wanted.lstrip("0") == str(gpu.index).lstrip("0")
    return len(wanted) > len("GPU-") and any(uuid.lower().startswith(wanted.lower()) for uuid in gpu.uuids)
