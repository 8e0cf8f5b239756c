"""Finds ranks and workers whose launcher or server has ended.

The kernel hands such a process to init or to a subreaper, as it does a job under `nohup`. So a process counts only if
it bears the mark of one that a program has started, and its parent cannot be that program.
"""

import re
from collections.abc import Mapping
from signal import SIGHUP, SIGQUIT
from typing import Literal

from msgspec import Struct

from gputop.base import commands
from gputop.base.secrets import masked
from gputop.collect.proc import procfs
from gputop.collect.proc.frameworks import settings_of
from gputop.collect.proc.launchers import SPAWNED
from gputop.collect.proc.processes import Facts
from gputop.collect.proc.procfs import Stat
from gputop.collect.proc.tree import ProcessTree
from gputop.collect.task import Task
from gputop.model.programs import LAUNCHERS, framework_of, framework_with_part

WORKER_COMMAND = rf"{SPAWNED}|from multiprocessing\.forkserver import|\.popen_loky_posix"
RANK_OPTION = r" --local[-_]rank=\d"
MOST_LEVELS = 6

Mark = Literal["worker", "launched", "rank", "fork"]
"""Only Python starts a `worker`. What is `launched` may have a wrapper above it. A person can start a `rank` too."""


class _Member(Struct, frozen=True):
    """A process, with what tells how it was started."""

    pid: int
    stat: Stat
    command: str
    name: str
    mark: Mark | None


class OrphanFinder:
    """Looks at each process once, and again whenever it or the topmost worker above it gets another parent."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], _Ancestry] = {}
        self._task: Task[None] | None = None

    def read(
        self, stats: Mapping[int, Stat], facts: Mapping[int, Facts], tree: ProcessTree, deadline: float
    ) -> dict[int, tuple[int, ...]]:
        """Returns, for each of these processes, all that were left behind with it. For most, that is none."""
        keys = ((pid, stat.start_ticks) for pid, stat in stats.items() if "command" in facts[pid])
        self._known = {key: self._known.get(key) or _Ancestry() for key in keys}
        due = [(each, pid) for (pid, _), each in self._known.items() if each.is_due(pid, stats[pid], tree)]

        def renew() -> None:
            for ancestry, pid in due:
                ancestry.renew(pid, stats[pid], facts[pid], tree)

        # Reading the command of a parent that is stuck in the driver blocks.
        if due and (self._task is None or self._task.finished):
            self._task = Task(renew)
            if self._task.wait(deadline):
                self._task.result()
        return {pid: each.left_behind for (pid, _), each in self._known.items() if each.left_behind is not None}


class _Ancestry:
    """What is above one process. `_top` is the last in the line of ranks and workers that starts with it."""

    def __init__(self) -> None:
        self.left_behind: tuple[int, ...] | None = None
        self._seen: tuple[int, str] | None = None
        self._top: _Member | None = None
        self._had_starter = self._is_orphan = False
        self._tree: ProcessTree | None = None

    def is_due(self, pid: int, stat: Stat, tree: ProcessTree) -> bool:
        has_changed = self._seen != (stat.parent_pid, stat.comm) or self._has_new_parent(pid, stat)
        return has_changed or (self._is_orphan and tree is not self._tree)

    def renew(self, pid: int, stat: Stat, facts: Facts, tree: ProcessTree) -> None:
        was_seen_to_end = self._had_starter and self._has_new_parent(pid, stat)
        top = None
        parent: _Member | None = _described(pid, stat, facts["name"], facts["command"], facts["software"].settings)
        for _ in range(MOST_LEVELS):
            if parent and parent.mark:
                top, parent = parent, _member(parent.stat.parent_pid)
        if top and parent:
            self._is_orphan = self._is_orphan or was_seen_to_end or _was_adopted(top, parent, tree)
            self._had_starter = not commands.hosts_jobs(parent.name) and (top.mark != "fork" or _are_twins(top, parent))
        self.left_behind = _family(top, tree) if top and self._is_orphan else ()
        self._top, self._seen, self._tree = top, (stat.parent_pid, stat.comm), tree

    def _has_new_parent(self, pid: int, stat: Stat) -> bool:
        if self._top is None:
            return False
        now = stat if self._top.pid == pid else procfs.stat(self._top.pid)
        return now is None or now.parent_pid != self._top.stat.parent_pid


def _member(pid: int) -> _Member | None:
    stat, arguments = procfs.stat(pid), procfs.arguments(pid)
    return _described(pid, stat, commands.job_name(arguments), masked(arguments), settings_of(pid)) if stat else None


def _described(pid: int, stat: Stat, name: str, command: str, settings: Mapping[str, str] | None) -> _Member:
    mark = _mark(name, command, settings or {}, is_fork=stat.is_fork) if pid > 1 else None
    return _Member(pid, stat, command, name, mark)


def _mark(name: str, command: str, settings: Mapping[str, str], *, is_fork: bool) -> Mark | None:
    if re.search(WORKER_COMMAND, command) or ("::" in name and "APIServer" not in name and framework_with_part(name)):
        return "worker"
    if name.startswith("ray::"):
        return "launched"
    if name in LAUNCHERS or commands.hosts_jobs(name):  # they only hand a rank's variables down
        return None
    if "TORCHELASTIC_RESTART_COUNT" in settings:
        return "launched"
    if ("LOCAL_RANK" in settings and settings.get("WORLD_SIZE", "1") != "1") or re.search(RANK_OPTION, command):
        return "rank"
    return "fork" if is_fork and commands.is_python(command) else None


def _was_adopted(top: _Member, parent: _Member, tree: ProcessTree) -> bool:
    """A process has its parent's session or one of its own. Any other is that of a parent that has ended."""
    has_other_session = top.stat.session not in (top.pid, parent.stat.session)
    if top.mark == "fork":  # a daemon forks too, but only one of it remains, in a new session
        return has_other_session and (top.stat.group != top.stat.session or len(_with_siblings(top, tree)) > 1)
    if top.mark == "rank":
        return has_other_session and not _shows_a_shell(top)
    is_host = commands.hosts_jobs(parent.name) and not commands.is_python(parent.command)
    is_stray_worker = top.mark == "worker" and (is_host or procfs.has_foreign_group(top.pid))
    return has_other_session or is_stray_worker or _is_init(parent)


def _shows_a_shell(member: _Member) -> bool:
    """A terminal's shell gives each job a group, a script's `&` ignores SIGQUIT, and `nohup` ignores SIGHUP."""
    return member.stat.group == member.pid or bool({SIGHUP, SIGQUIT} & procfs.signals(member.pid, b"SigIgn"))


def _is_init(member: _Member) -> bool:
    """Whether it is there to adopt processes. A container's first process may be the launcher or the server itself."""
    if member.name == "systemd":
        return True
    is_first = re.search(rb"\nNSpid:.*\t1\n", procfs.read(member.pid, "status") or b"")
    is_a_job = commands.is_python(member.command) or member.name in (*LAUNCHERS, "raylet")
    return bool(is_first) and not is_a_job and not framework_of(member.name, member.command)


def _family(top: _Member, tree: ProcessTree) -> tuple[int, ...]:
    """The orphan, those that were started beside it, and all that descend from them."""
    tops = _with_siblings(top, tree)
    return tuple(sorted(tops.union(*map(tree.descendants, tops))))


def _with_siblings(top: _Member, tree: ProcessTree) -> set[int]:
    if top.pid not in tree.children(top.stat.parent_pid):  # it was adopted after the tree was read
        tree = ProcessTree({})
    uid = procfs.real_uid(top.pid)
    others = (_member(pid) for pid in tree.children(top.stat.parent_pid) if procfs.real_uid(pid) == uid)
    return {top.pid, *(other.pid for other in others if other and _are_siblings(top, other))}


def _are_siblings(one: _Member, other: _Member) -> bool:
    """torchrun gives each rank a session of its own, so there the command has to tell."""
    is_own_session = one.mark == "launched" and one.stat.session == one.pid and other.stat.session == other.pid
    return one.mark == other.mark and (
        one.stat.group == other.stat.group or (is_own_session and _are_twins(one, other))
    )


def _are_twins(one: _Member, other: _Member) -> bool:
    return re.sub(RANK_OPTION, "", one.command) == re.sub(RANK_OPTION, "", other.command)
