import pytest

from gputop.collect.proc.cgroups import workload
from tests.support.snapshots import processes

ID, INNER = "ab" * 32, "cd" * 32
POD = "1a2b3c4d-0000-4111-8222-333344445555"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (f"/docker/{ID}", {"container_id": ID, "container_runtime": "docker"}),
        (f"/system.slice/docker-{ID}.scope", {"container_id": ID, "container_runtime": "docker"}),
        (f"/user.slice/libpod-{ID}.scope/container", {"container_id": ID, "container_runtime": "podman"}),
        (f"/kubepods/burstable/pod{POD}/{ID}", {"container_id": ID, "pod_uid": POD}),
        (
            f"/docker/{ID}/kubepods.slice/kubepods-pod{POD.replace('-', '_')}.slice/cri-containerd-{INNER}.scope",
            {"container_id": INNER, "container_runtime": "containerd", "pod_uid": POD},
        ),
        (f"/system.slice/a.slice:cri-containerd:{ID}", {"container_id": ID, "container_runtime": "containerd"}),
        (f"/system.slice/nerdctl-{ID}.scope", {"container_id": ID, "container_runtime": "containerd"}),
        (f"/a.service/libpod-payload-{ID}", {"container_id": ID, "container_runtime": "podman"}),
        ("/slurm_node1/uid_1000/job_4242/step_0/task_0", {"slurm_job_id": "4242"}),
        ("/system.slice/slurmstepd.scope/job_4242/step_batch/user/task_0", {"slurm_job_id": "4242"}),
        ("/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0", {"slurm_job_id": "s5K1KKYAYG5D00"}),
        ("/system.slice/slurmstepd.scope/system", {}),
        ("/user.slice/user-1000.slice/session-3.scope", {}),
        ("/", {}),
    ],
)
def test_who_is_behind_a_process(path, expected):
    assert {key: value for key, value in workload(f"1:cpu:/\n0::{path}\n").items() if value} == expected


def test_only_a_rank_has_a_launcher(machine):
    gpu = machine.add_gpu()
    rank, alone = machine.start_job(environment={"LOCAL_RANK": "0"}), machine.start_job()
    gpu.attach(rank)
    gpu.attach(alone)
    rows = processes(machine.snapshot())
    assert (rows[rank.pid]["launcher_pid"], rows[alone.pid]["launcher_pid"]) == (rows[rank.pid]["parent_pid"], None)
