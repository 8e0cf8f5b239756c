import os
import pwd
import time
from datetime import datetime

import psutil
import pynvml
import pytest

from tests.support.jobs import ABSENT_PID, TENSORFLOW
from tests.support.nvml.devices import GIB, MIB, Sample
from tests.support.snapshots import findings, processes


def test_a_process_is_described(machine):
    job = machine.start_job("/opt/env/bin/python3.11 -u /home/ana/train.py --lr 3e-4")
    machine.add_gpu().attach(job, 3 * GIB, sm_percent=40)

    row = processes(machine.snapshot())[job.pid]

    expected = {
        "user": pwd.getpwuid(os.getuid()).pw_name,
        "name": "train.py",
        "command": "/opt/env/bin/python3.11 -u /home/ana/train.py --lr 3e-4",
        "contexts": ["compute"],
        "mps_role": None,
        "mig_uuid": None,
        "gpu_memory_bytes": 3 * GIB,
        "sm_percent": 40,
        "parent_pid": os.getpid(),
        "host_memory_bytes": pytest.approx(psutil.Process(job.pid).memory_info().rss, abs=MIB),
    }
    assert {key: row[key] for key in expected} == expected
    started = datetime.fromisoformat(row["start_time"]).timestamp()
    assert started == pytest.approx(psutil.Process(job.pid).create_time(), abs=2)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python -X faulthandler -m torch.distributed.run a.py", "torch.distributed.run"),
        ("python -mserver --model big", "server"),
        ("python -uc 'print(1/2)'", "python"),
        ("'python train.py --out /runs/7'", "train.py"),
    ],
)
def test_a_job_has_the_name_that_a_person_would_use(machine, command, name):
    job = machine.start_job(command)
    machine.add_gpu().attach(job)

    assert processes(machine.snapshot())[job.pid]["name"] == name


def test_a_process_appears_once_on_each_of_its_gpus(machine):
    job = machine.start_job()
    machine.add_gpu().attach(job, GIB, contexts=["compute", "graphics"])
    machine.add_gpu().attach(job, 2 * GIB, contexts=["graphics"])

    snapshot = machine.snapshot()

    first, second = (processes(snapshot, gpu)[job.pid] for gpu in (0, 1))
    assert (first["contexts"], first["gpu_memory_bytes"]) == (["compute", "graphics"], GIB)
    assert (second["contexts"], second["gpu_memory_bytes"]) == (["graphics"], 2 * GIB)


@pytest.mark.parametrize("function", ["RunningProcesses", "GetComputeRunningProcesses"])
@pytest.mark.parametrize("error", [pynvml.NVML_ERROR_UNKNOWN, pynvml.NVML_ERROR_NO_PERMISSION])
def test_a_failed_list_is_unknown_and_not_empty(machine, function, error):
    card = machine.add_gpu()
    card.attach(machine.start_job())
    card.fail(function, error=error)

    [gpu] = machine.snapshot()["gpus"]

    assert gpu["processes"] is None
    assert gpu["memory_unattributed_bytes"] is None
    assert gpu["memory_used_bytes"] == GIB


def test_an_unsupported_mps_list_costs_nothing(machine):
    job = machine.start_job()
    card = machine.add_gpu()
    card.attach(job)
    card.fail("MPSCompute", error=pynvml.NVML_ERROR_NOT_SUPPORTED)

    assert list(processes(machine.snapshot())) == [job.pid]


def test_long_lists_are_read_whole(machine):
    card = machine.add_gpu()
    pids = range(ABSENT_PID, ABSENT_PID + 1100)
    for pid in pids:
        card.attach(pid, 4096, sm_percent=1)

    rows = processes(machine.snapshot())

    assert {pid: row["sm_percent"] for pid, row in rows.items()} == dict.fromkeys(pids, 1)


def test_memory_that_the_driver_cannot_tell_is_null(machine):
    """As under WSL2, where the device's memory is known and the processes' is not."""
    card = machine.add_gpu(memory_unlisted=13 * GIB, utilization=None)
    unknown, known = machine.start_job(libraries=TENSORFLOW), machine.start_job("python other.py")
    card.attach(unknown, None)
    card.attach(known, GIB)

    snapshot = machine.snapshot()

    assert processes(snapshot)[unknown.pid]["gpu_memory_bytes"] is None
    assert snapshot["gpus"][0]["memory_unattributed_bytes"] is None
    assert not findings(snapshot, "tf-memory-hog")
    assert "train.py" in machine.run("--once").stdout


def test_a_pid_that_is_not_in_proc_keeps_its_row(machine):
    machine.add_gpu().attach(ABSENT_PID, 2 * GIB)

    row = processes(machine.snapshot())[ABSENT_PID]

    assert row["gpu_memory_bytes"] == 2 * GIB
    assert [row[key] for key in ("name", "user", "command", "cpu_percent")] == [None] * 4
    assert str(ABSENT_PID) in machine.run("--once").stdout


def test_a_half_dead_process_keeps_its_row(machine):
    job = machine.start_job()
    machine.add_gpu().attach(job, 2 * GIB)
    job.become_zombie()

    assert processes(machine.snapshot())[job.pid]["gpu_memory_bytes"] == 2 * GIB


def test_a_process_that_ends_while_listed_keeps_its_memory_and_then_goes(machine):
    job = machine.start_job()
    card = machine.add_gpu()
    card.attach(job, 2 * GIB)
    stream = machine.stream()
    stream.next()

    job.stop()
    ended = stream.until(lambda snapshot: processes(snapshot)[job.pid]["cpu_percent"] is None)
    assert processes(ended)[job.pid]["gpu_memory_bytes"] == 2 * GIB

    card.detach(job)
    machine.publish()
    stream.until(lambda snapshot: not processes(snapshot))


def test_cpu_percent_covers_the_last_interval(machine):
    job = machine.start_job()
    machine.add_gpu().attach(job)
    stream = machine.stream(interval=0.2)

    job.set_busy(True)
    stream.until(lambda snapshot: processes(snapshot)[job.pid]["cpu_percent"] > 10)
    job.set_busy(False)
    stream.until(lambda snapshot: processes(snapshot)[job.pid]["cpu_percent"] == 0)


@pytest.mark.parametrize(
    ("error", "sm_percent"), [(pynvml.NVML_ERROR_NOT_FOUND, 0), (pynvml.NVML_ERROR_NOT_SUPPORTED, None)]
)
def test_no_samples_means_idle_and_no_support_means_unknown(machine, error, sm_percent):
    job = machine.start_job()
    card = machine.add_gpu()
    card.attach(job)
    card.fail("GetProcessUtilization", error=error)

    assert processes(machine.snapshot())[job.pid]["sm_percent"] == sm_percent


def test_junk_samples_are_dropped_and_never_move_the_cursor(machine):
    working, idle = machine.start_job(), machine.start_job()
    card = machine.add_gpu()
    work = card.attach(working, sm_percent=40)
    card.attach(idle)
    next_year = int((time.time() + 365 * 86400) * 1e6)
    card.raw_samples = [
        Sample(0, 50),
        Sample(idle.pid, 37_100),
        Sample(idle.pid, 60, time=next_year),
        Sample(idle.pid, 70, time=1),
    ]
    stream = machine.stream()

    def shares(snapshot):
        return {pid: row["sm_percent"] for pid, row in processes(snapshot).items()}

    assert shares(stream.next()) == {working.pid: 40, idle.pid: 0}
    work.sm_percent = 80
    machine.publish()
    stream.until(lambda snapshot: shares(snapshot) == {working.pid: 80, idle.pid: 0})
