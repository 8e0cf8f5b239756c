"""The tree of all processes at one moment, less the threads of the kernel."""

import time
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress

from gputop.collect.proc import procfs
from gputop.collect.proc.procfs import Stat

KTHREADD = 2  # the parent of the kernel's threads, but only in the first pid namespace


class ProcessTree:
    def __init__(self, fresh: Mapping[int, Stat]) -> None:
        """Reads /proc, but for the processes in `fresh`, which are reused."""
        self.time = time.monotonic()
        self.stats: dict[int, Stat] = {}
        self._children: dict[int, list[int]] = {}
        kernel_threads = _kernel_threads()
        for pid in procfs.pids():
            if pid not in kernel_threads and (stat := fresh.get(pid) or procfs.stat(pid)):
                self.stats[pid] = stat
                self._children.setdefault(stat.parent_pid, []).append(pid)

    def children(self, pid: int) -> list[int]:
        return self._children.get(pid, [])

    def descendants(self, pid: int, without: Container[int] = ()) -> Iterator[int]:
        """Yields the living descendants, less those in `without` and all that descend from them."""
        parents, seen = [pid], {pid}  # a pid that was used again during the walk could close a circle
        while parents:
            for child in self.children(parents.pop()):
                if child not in without and child not in seen and not self.stats[child].has_ended:
                    seen.add(child)
                    parents.append(child)
                    yield child


def _kernel_threads() -> set[int]:
    """The pids of the kernel's own threads, as far as it lists them. A large server has thousands."""
    if not procfs.in_container():
        with suppress(OSError), open(f"/proc/{KTHREADD}/task/{KTHREADD}/children", "rb") as file:
            return set(map(int, file.read().split()))
    return set()
