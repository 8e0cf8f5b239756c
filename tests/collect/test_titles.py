"""Processes whose command line changes while gputop watches."""

import time

from msgspec.structs import replace

from gputop.collect.proc import procfs
from gputop.collect.proc.processes import ProcessReader
from tests.support.snapshots import processes

SETTINGS = {"CUDA_VISIBLE_DEVICES": "0", "PADDING": "x" * 50}


def test_the_settings_that_a_title_has_overwritten_are_unknown(machine):
    machine.add_gpu().attach(job := machine.start_job(environment=SETTINGS))
    job.set_title("trainer: rank 0")

    assert processes(machine.snapshot())[job.pid]["software"]["settings"] is None


def test_the_settings_that_were_seen_before_a_title_are_kept(machine):
    machine.add_gpu().attach(job := machine.start_job(environment=SETTINGS))
    stream = machine.stream()
    stream.next()
    job.set_title("trainer: rank 0")

    titled = stream.until(lambda snapshot: processes(snapshot)[job.pid]["command"] == "trainer: rank 0")

    assert processes(titled)[job.pid]["software"]["settings"] == {"CUDA_VISIBLE_DEVICES": "0"}


def test_a_job_keeps_its_name_while_it_gives_its_memory_back(machine, monkeypatch):
    """That takes a large job seconds. Its state is still `running` then, which no small test can hold it in."""
    job, reader, stat = machine.start_job(), ProcessReader(pids_are_local=True), procfs.stat
    reader.describe([job.pid], time.monotonic() + 10)
    job.become_zombie()
    monkeypatch.setattr(procfs, "stat", lambda pid: replace(stat(pid), letter=b"R"))
    monkeypatch.setattr("gputop.collect.proc.processes.SOONEST_REVISIT", 0)
    monkeypatch.setattr("gputop.collect.proc.processes.LATEST_REVISIT", 0)

    facts = reader.describe([job.pid], time.monotonic() + 10)[job.pid]

    assert (facts["name"], facts["command"]) == ("train.py", "python train.py")
