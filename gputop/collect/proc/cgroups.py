"""Who is behind "root": the container, pod or Slurm job that /proc/PID/cgroup names."""

import re

CONTAINER = re.compile(r"(?:(docker|libpod|crio|containerd)[-/]|/)([0-9a-f]{64})(?![0-9a-f])")
POD = re.compile(r"[-/]pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})")
# From Slurm 26.05, the path has the job's unique id in place of its number.
SLURM_JOB = re.compile(r"slurm[^/\n]*/(?:uid_\d+/)?(?:job_(\d+)|(s[0-9A-Za-z]{13}))(?:/|$)", re.MULTILINE)
RUNTIMES = {"libpod": "podman", "crio": "cri-o"}


def workload(cgroups: str) -> dict[str, str | None]:
    """Fields of `Process`. Where runtimes are nested, the last id is the innermost."""
    runtime, container = (CONTAINER.findall(cgroups) or [("", None)])[-1]
    pods, job = POD.findall(cgroups), SLURM_JOB.search(cgroups)
    return {
        "container_id": container,
        "container_runtime": RUNTIMES.get(runtime, runtime) or None,
        "pod_uid": pods[-1].replace("_", "-") if pods else None,
        "slurm_job_id": (job[1] or job[2]) if job else None,
    }
