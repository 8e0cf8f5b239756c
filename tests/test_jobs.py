"""Which processes make one job, and what a signal to it reaches."""

import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputop.collect.signals import send_signal
from gputop.formats.from_json import parse_snapshot
from gputop.model import SignalOrder
from gputop.model.filters import Filters
from tests.support.models import gpu, observe, process, snapshot
from tests.support.waiting import wait_until

TWO = {"settings": {"WORLD_SIZE": "2"}}
CLOSED = {"settings": None, "cuda_libraries": None}


def pids_of_jobs(*processes):
    return [job.pids for job in snapshot(gpu(*processes)).jobs]


@pytest.mark.parametrize(
    ("first", "second", "jobs"),
    [
        ({"launcher_pid": 9, "rank": 1}, {"launcher_pid": 9, "rank": 0}, [(2, 1)]),
        ({}, {"launcher_pid": 1, "rank": 1}, [(1, 2)]),
        ({"launcher_pid": 9, "rank": 0}, {"launcher_pid": 9, "rank": 0}, [(1,), (2,)]),
        ({"rank": 0, "software": TWO}, {"rank": 1, "software": TWO}, [(1, 2)]),
        ({"rank": 0}, {"rank": 1}, [(1,), (2,)]),
        ({"rank": 0, "slurm_job_id": "7"}, {"rank": 1, "slurm_job_id": "7"}, [(1, 2)]),
        ({"software": CLOSED, "slurm_job_id": "7"}, {"software": CLOSED, "slurm_job_id": "7"}, [(1, 2)]),
        ({"contexts": ("graphics",)}, {"mps_role": "server"}, []),
        ({"ended": True}, {}, [(2,)]),
    ],
)
def test_what_makes_one_job(first, second, jobs):
    assert pids_of_jobs(process(1, **first), process(2, **second)) == jobs


@given(st.lists(st.tuples(st.none() | st.integers(1, 8), st.none() | st.integers(0, 3)), max_size=6))
def test_each_process_is_in_exactly_one_job(launches):
    members = [process(pid, launcher_pid=launcher, rank=rank) for pid, (launcher, rank) in enumerate(launches, 1)]
    assert sorted(pid for pids in pids_of_jobs(*members) for pid in pids) == [each.pid for each in members]


@pytest.mark.parametrize(("pid", "shown"), [(9, [1, 2]), (31, [1, 2]), (2, [2])])
def test_a_launcher_or_a_worker_stands_for_the_job_and_keeps_its_finding(pid, shown):
    own = [process(1 + rank, 20000, launcher_pid=9, rank=rank, worker_pids=(30 + rank,)) for rank in (0, 1)]
    strays = [process(1 + rank, 400, launcher_pid=9, rank=rank, sm_percent=0) for rank in (0, 1)]
    whole = observe(snapshot(gpu(own[0]), gpu(own[1], index=1), gpu(*strays, process(5), index=2))).snapshot
    assert [(finding.id, finding.pids) for finding in whole.findings] == [("stray-context", (1, 2))]
    filtered = Filters(pids=[pid]).apply(whole)
    assert sorted({each.pid for _, each in filtered.placements()}) == shown
    assert filtered.findings == whole.findings


LAUNCHER = """
import os, subprocess
command = ["sh", "-c", "sleep 600 & exec sleep 601"]
ranks = [subprocess.Popen(command, env=os.environ | {"RANK": str(n)}) for n in (0, 1)]
for rank in ranks:
    rank.wait()
"""


@pytest.fixture
def start(machine):
    """Starts a command from a shell that outlives it, and lists each `sleep 601` below it on a GPU."""
    shells = []

    def start(command, ranks):
        shells.append(psutil.Popen(["sh", "-c", f"{command} & read line"], stdin=subprocess.PIPE, cwd=machine.home))

        def below(seconds):
            return [each for each in shells[-1].children(recursive=True) if each.cmdline() == ["sleep", seconds]]

        wait_until(lambda: len(below("601")) == len(below("600")) == ranks)
        shells.extend(shells[-1].children(recursive=True)[::-1])
        shells.append(shells[0])
        card = machine.add_gpu()
        for rank in below("601"):
            card.attach(rank.pid)
        [job] = parse_snapshot(machine.run("--once", "--json").stdout.encode())[0].jobs
        return shells[0], job

    yield start
    for each in shells:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def is_alive(member):
    with suppress(psutil.NoSuchProcess):
        return member.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.skipif(not psutil.pid_exists(2), reason="in a container, only a process with a GPU library is believed")
@pytest.mark.parametrize("has_launcher", [True, False])
def test_a_signal_reaches_the_whole_job_and_never_its_shell(machine, start, has_launcher):
    (machine.home / "launch.py").write_text(LAUNCHER)
    lone = "RANK=0 sh -c 'sleep 600 & exec sleep 601'"
    shell, job = start(f"{sys.executable} launch.py", 2) if has_launcher else start(lone, 1)
    assert job.launcher_name == ("launch.py" if has_launcher else None)
    members = shell.children(recursive=True)
    assert {job.launcher_pid, *job.pids, *job.worker_pids} - {None} == {member.pid for member in members}

    # An old recording, or a shell that has not yet become the launcher, may name the shell.
    send_signal(SignalOrder(signal.SIGTERM, job.processes, True, job.launcher_pid or shell.pid))

    wait_until(lambda: not any(map(is_alive, members)))
    assert is_alive(shell)
