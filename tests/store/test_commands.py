"""`record`, `jobs`, `usage` and `--at`, as people use them."""

import csv
import json
import os
from datetime import datetime, timedelta

import psutil
import pytest

from gputop.base.errors import UsageError
from gputop.base.moments import parse_moment
from tests.store.night import SINCE, night, save_recording
from tests.support.models import NOW, gpu, process, snapshot
from tests.support.nvml.devices import GIB
from tests.support.snapshots import findings, processes
from tests.support.waiting import wait_until


@pytest.fixture
def stored(machine):
    machine.configure("[store]\nkeep_days = 99999\n")
    save_recording(machine.home / "night", map(night, range(0, 3601, 60)))
    assert machine.run("record", "--replay", "night").returncode == 0
    return machine


def rows(machine, *arguments):
    return json.loads(machine.run(*arguments, "--json").stdout or "[]")


def test_usage_by_user_gpu_and_day(stored):
    def hours(*arguments):
        return [row["gpu_hours"] for row in rows(stored, "usage", "--since", SINCE, *arguments)]

    assert hours() == pytest.approx([1, 2 / 3], abs=0.001)
    assert hours("--by", "gpu") == pytest.approx([2 / 3, 1], abs=0.001)
    assert hours("--by", "day", "-u", "vision", "-i", "1") == pytest.approx([1 / 3], abs=0.001)


def test_a_job_that_overlaps_the_time_is_given_whole(stored):
    [job] = rows(stored, "jobs", "--since", (NOW + timedelta(seconds=3000)).isoformat())
    assert (job["pids"], job["first_seen"], job["running"]) == ([5120], NOW.isoformat(), False)


def test_names_stay_text_in_a_spreadsheet(stored):
    table = csv.DictReader(stored.run("jobs", "--since", SINCE, "--csv").stdout.splitlines())
    assert {row["name"] for row in table} == {"train.py", "'=notebook.py"}


def test_the_report_of_an_old_job(stored):
    report = stored.run("jobs", 4370).stdout
    assert all(
        words in report for words in ("40,000 MiB", "a card of 48 GB", "between two is missed", "60% of the time")
    )
    assert stored.run("jobs", 99).returncode == 2


def test_a_report_tells_the_end_of_the_readings_from_that_of_the_job(stored):
    ended, cut_off = (" ".join(stored.run("jobs", pid).stdout.split()) for pid in (4370, 5120))
    assert ["still ran when the readings stopped" in report for report in (ended, cut_off)] == [False, True]
    assert ["do not show why it ended" in report for report in (ended, cut_off)] == [True, False]


@pytest.mark.parametrize(("sizes", "is_suspected"), [([40000, 500], True), ([40000, 500, 500], False)])
def test_a_job_that_frees_its_memory_as_it_dies(machine, sizes, is_suspected):
    cards = [*(gpu(process(7, mib)) for mib in sizes), gpu()]
    save_recording(machine.home / "dies", [snapshot(card, second=10 * number) for number, card in enumerate(cards)])
    machine.run("record", "--replay", "dies")
    assert ("run out of memory" in " ".join(machine.run("jobs", 7).stdout.split())) == is_suspected


def test_a_past_moment_once_and_in_the_dashboard(stored):
    moment = (NOW + timedelta(seconds=1230)).isoformat()
    assert stored.snapshot("--at", moment)["gpus"][0]["memory_used_bytes"] == 40000 << 20
    assert findings(stored.snapshot("--at", SINCE, status=1), "source-unreadable")
    terminal = stored.terminal("--at", moment)
    terminal.wait_for("40000", "REPLAY PAUSED")
    terminal.type("e")
    terminal.wait_for("REPLAY END", "notebook.py")


@pytest.mark.parametrize("command", [["jobs"], ["usage"], ["--at", "1h", "--once"]])
def test_with_no_store_readers_say_how_to_start_one(machine, command):
    result = machine.run(*command)
    assert (result.returncode, "gputop record --detach" in result.stderr) == (1, True)


@pytest.mark.parametrize("command", ["jobs", "usage"])
def test_the_demo_needs_no_store(machine, command):
    assert "vision" in machine.run(command, "--demo").stdout
    assert not (machine.home / ".local").exists()


def test_a_detached_recorder_tells_what_it_saw(machine):
    machine.configure("[findings.idle-holder]\nafter_seconds = 1\n")
    job = machine.start_job()
    card = machine.add_gpu()
    card.attach(job, GIB)
    try:
        assert machine.run("record", "--detach", "-d", 0.2).returncode == 0
        assert [row["running"] for row in rows(machine, "jobs")] == [True]
        assert (machine.run("record").returncode, machine.run("record", "--detach").returncode) == (1, 0)
        wait_until(lambda: findings(machine.snapshot(), "idle-holder"))
        assert processes(machine.snapshot())[job.pid]["idle_seconds"] >= 1
        card.detach(job)
        job.stop()
        wait_until(lambda: not rows(machine, "jobs")[0]["running"])
        assert f"gputop jobs {job.pid}" in machine.run("why", job.pid).stderr
    finally:
        assert "stopped" in machine.run("record", "--stop").stderr
    assert "no recorder" in machine.run("record", "--stop").stderr


def test_the_recorder_goes_on_beside_a_hung_gpu_and_keeps_to_few_threads(machine):
    def states():
        return [gpu["state"] for gpu in json.loads(machine.run("--at", "0s", "--once", "--json").stdout)["gpus"]]

    cards = [machine.add_gpu() for _ in range(3)]
    recorder = psutil.Process(machine.start("record", "-d", 0.1, "--timeout", 1).pid)
    wait_until(lambda: list(machine.home.glob(".local/state/gputop/hosts/*/history")))
    cards[1].hang()
    machine.publish()
    wait_until(lambda: states() == ["ok", "unresponsive", "ok"])
    cards[1].recover()
    machine.publish()
    wait_until(lambda: states() == ["ok"] * 3)
    assert recorder.num_threads() <= 1 + 2 * len(cards)  # the main one, and each GPU's with that for its links
    assert (os.sched_getscheduler(recorder.pid), recorder.cpu_affinity()) == (
        os.SCHED_BATCH,
        psutil.Process().cpu_affinity(),
    )


NOON = datetime(2026, 3, 4, 12).timestamp()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("90m", datetime(2026, 3, 4, 10, 30)),
        ("730d", datetime(2024, 3, 4, 12)),
        (" 2H ago", datetime(2026, 3, 4, 10)),
        ("3:10", datetime(2026, 3, 4, 3, 10)),
        ("23:10:05", datetime(2026, 3, 3, 23, 10, 5)),
        ("2026-03-01", datetime(2026, 3, 1)),
        ("2026-03-01 08:00", datetime(2026, 3, 1, 8)),
        ("2026-01-05T09:30:00Z", NOW),
    ],
)
def test_moments_as_people_type_them(text, moment):
    assert parse_moment(text, NOON) == moment.timestamp()


@pytest.mark.parametrize("text", ["", "25:00", "01/02/2026", "0001-01-01", "1772625600", "soon"])
def test_what_is_no_moment(text):
    with pytest.raises(UsageError, match="not a moment"):
        parse_moment(text, NOON)
