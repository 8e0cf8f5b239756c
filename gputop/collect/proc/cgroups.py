"""What a process's cgroups tell: its container, pod or Slurm job, its limits, and kills for lack of memory."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache

from gputop.base.text import printable
from gputop.base.units import MIB
from gputop.collect.proc import procfs
from gputop.model.host_memory import CgroupMemory

CONTAINER = r"(?:(docker|libpod|crio|containerd|nerdctl)(?:-payload)?[-/:]|/)([0-9a-f]{64})(?![0-9a-f])"
CONTAINER_ID_LENGTH = 64
POD = r"[-/]pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})"
# From Slurm 26.05, the path has the job's unique id in place of its number.
SLURM_JOB = r"(?m)slurm[^/\n]{0,80}/(?:uid_\d+/)?(?:job_(\d+)|(s[0-9A-Za-z]{13}))(?:/|$)"
QUOTA_SECONDS = 60  # quotas seldom change
OOM_COUNTERS, OOM_SECONDS = ("memory.oom_control", "memory.events"), 15
# For no limit, version 2 says `max` and version 1 gives a huge number.
MEMORY_LIMITS, NO_MEMORY_LIMIT = ("memory.max", "memory.high", "memory.limit_in_bytes"), 2**50
# The keys of memory.stat for what the kernel drops when it needs room. Version 1 counts descendants under `total_`.
CACHE_V2 = (b"active_file", b"inactive_file", b"slab_reclaimable")
CACHE_V1 = (b"total_active_file", b"total_inactive_file")
RUNTIMES = {"libpod": "podman", "crio": "cri-o", "nerdctl": "containerd"}


@lru_cache(maxsize=1024)
def workload(cgroups: str) -> Mapping[str, str | None]:
    """The fields of `Process` that name its container, pod and Slurm job. Of nested ones, the innermost counts."""
    # Compiling a pattern costs more than all the searches, so each is used only where it could match.
    containers = re.findall(CONTAINER, cgroups) if len(cgroups) > CONTAINER_ID_LENGTH else []
    runtime, container = containers[-1] if containers else ("", None)
    pods = re.findall(POD, cgroups) if "pod" in cgroups else []
    job = re.search(SLURM_JOB, cgroups) if "slurm" in cgroups else None
    return {
        "container_id": container,
        "container_runtime": RUNTIMES.get(runtime, runtime) or None,
        "pod_uid": pods[-1].replace("_", "-") if pods else None,
        "slurm_job_id": (job[1] or job[2]) if job else None,
    }


def cpu_quota(pid: int) -> float | None:
    """The tightest limit of the process's cgroup and of those above it, in cores."""
    return _tightest_quota(procfs.read(pid, "cgroup") or b"", time.monotonic() // QUOTA_SECONDS)


@lru_cache(maxsize=1024)
def _tightest_quota(cgroups: bytes, period: float) -> float | None:
    """The processes of one cgroup share its answer for the period."""
    return min(filter(None, map(_quota, _folders(cgroups, "cpu"))), default=None)


def memory_limits(cgroups: bytes) -> list[tuple[str, int]]:
    """The folder and the limit of each cgroup that limits the memory, of a process's own and those above it."""
    return _memory_limits(cgroups, time.monotonic() // QUOTA_SECONDS)


@lru_cache(maxsize=1024)
def _memory_limits(cgroups: bytes, period: float) -> list[tuple[str, int]]:
    def limit(folder: str) -> int:
        return min(filter(None, (_number(f"{folder}/{name}") for name in MEMORY_LIMITS)), default=NO_MEMORY_LIMIT)

    return [(folder, size) for folder in _folders(cgroups, "memory") if (size := limit(folder)) < NO_MEMORY_LIMIT]


def cgroup_memory(folder: str, limit: int) -> CgroupMemory | None:
    """Reads how much a cgroup holds that cannot be dropped. The kernel fills any limit with cache."""
    words = _words(f"{folder}/memory.stat")
    stat = dict(zip(words[::2], words[1::2], strict=False))
    keys: tuple[bytes, ...] = CACHE_V2
    used, slabs = _number(f"{folder}/memory.current"), 0
    if used is None:  # version 1 does not say how much of the kernel's own memory is cache, as most is
        used, slabs = _number(f"{folder}/memory.usage_in_bytes"), _number(f"{folder}/memory.kmem.usage_in_bytes") or 0
        keys = CACHE_V1
    if used is None or stat.keys().isdisjoint(keys):
        return None
    kept = max(used - slabs - sum(int(stat.get(key, 0)) for key in keys), 0)
    return CgroupMemory(folder=printable(folder), total_bytes=limit, used_bytes=kept // MIB * MIB)


class OomKills:
    """The kernel's count of the processes that it has killed for lack of memory, in one process's cgroup."""

    def __init__(self, pid: int) -> None:
        self._path = _oom_counter(procfs.read(pid, "cgroup") or b"")
        self._noted_at = time.monotonic()
        self._older = self._newer = _oom_kills(self._path)

    def note(self) -> None:
        """Notes that the job still lives. A kill counts for a while, since a job may be slow to miss a worker."""
        if time.monotonic() >= self._noted_at + OOM_SECONDS:
            self._older, self._newer, self._noted_at = self._newer, _oom_kills(self._path), time.monotonic()

    def have_risen(self) -> bool | None:
        count = _oom_kills(self._path)
        return None if count is None or self._older is None else count > self._older


@lru_cache(maxsize=256)
def _oom_counter(cgroups: bytes) -> str | None:
    """The file with the count of the innermost cgroup that has one."""
    paths = [f"{folder}/{name}" for folder in _folders(cgroups, "memory") for name in OOM_COUNTERS]
    return next((path for path in reversed(paths) if _oom_kills(path) is not None), None)


def _oom_kills(path: str | None) -> int | None:
    words = _words(path) if path else []
    return int(words[words.index(b"oom_kill") + 1]) if b"oom_kill" in words[:-1] else None


def _folders(cgroups: bytes, controller: str) -> Iterator[str]:
    """Yields the folders of a cgroup and of all above it, in both versions of cgroups."""
    for controllers, path in re.findall(r"(?m)^\d+:([^:\n]*):(/.*)$", cgroups.decode(errors="surrogateescape")):
        kind = controller if controller in controllers.split(",") else controllers
        for root, mount_point in _mounts()[kind] if kind in ("", controller) else ():
            if f"{path}/".startswith(f"{root}/") and "/.." not in path:
                parts = path.removeprefix(root).rstrip("/").split("/")
                yield from (mount_point + "/".join(parts[:depth]) for depth in range(1, len(parts) + 1))


def _quota(folder: str) -> float | None:
    """One cgroup's limit in cores, or None. For no limit, version 2 says `max` and version 1 says -1."""
    words = _words(f"{folder}/cpu.max") or _words(f"{folder}/cpu.cfs_quota_us") + _words(f"{folder}/cpu.cfs_period_us")
    if len(words) != 2 or not all(word.isdigit() and int(word) for word in words):
        return None
    return round(int(words[0]) / int(words[1]), 3)


def _number(path: str) -> int | None:
    return next((int(word) for word in _words(path) if word.isdigit()), None)


def _words(path: str) -> list[bytes]:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(procfs.CHUNK_BYTES).split()
    return []


@cache
def _mounts() -> dict[str, list[tuple[str, str]]]:
    """The root and the mount point of each cgroup mount: under "" for version 2, or else its controller."""
    mounts: dict[str, list[tuple[str, str]]] = {"": [], "cpu": [], "memory": []}
    with suppress(OSError), open("/proc/self/mountinfo", errors="surrogateescape") as file:
        for cells in (line.split() for line in file if " - cgroup" in line):
            mount = cells[3].rstrip("/"), cells[4]
            if cells[cells.index("-") + 1] == "cgroup2":
                mounts[""].append(mount)
            for controller in mounts.keys() & cells[-1].split(","):
                mounts[controller].append(mount)
    return mounts
