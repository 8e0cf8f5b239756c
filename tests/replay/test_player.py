import gzip
import json
from datetime import timedelta

import pytest

from gputop.findings.rule import RuleSettings
from gputop.past.player import Player
from gputop.past.recordings.archive import RecordingArchive
from gputop.past.recordings.reader import Recording
from tests.support.models import NOW, gpu, observe, process, snapshot
from tests.support.terminal import ENTER
from tests.support.waiting import wait_until

MINUTES = 60
HOG_FROM = 40


def lines(host, job):
    """A snapshot a minute. The job takes the whole GPU after a while."""
    for minute in range(MINUTES):
        card = gpu(process(job, 39500 if minute >= HOG_FROM else 100, "tensorflow"), temperature_celsius=minute)
        yield json.dumps(observe(snapshot(card, host=host, second=60 * minute)).snapshot.to_dict()) + "\n"


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))], ids=["plain", "packed"]
)
def test_moving_about_in_the_recordings_of_two_hosts(tmp_path, save):
    (tmp_path / "night").write_bytes(save("".join([*lines("a", 1), *lines("b", 2)])))
    player = Player(RecordingArchive(Recording(str(tmp_path / "night")), RuleSettings()), RuleSettings())
    player.toggle()
    wait_until(lambda: not player.archive.is_reading, lambda: "it never read to the end")
    rounds = player.watch()

    def minutes():
        shown = next(rounds)
        assert all(each.history.time == each.snapshot.time.timestamp() for each in shown)
        return [(each.snapshot.time - NOW) / timedelta(minutes=1) for each in shown]

    assert minutes() == [0, 0]
    assert player.jump_to_finding(1)
    assert minutes() == [HOG_FROM] * 2
    assert not player.jump_to_finding(1)
    for direction, minute in ((1, HOG_FROM + 1), (-1, HOG_FROM), (-1, HOG_FROM - 1)):
        player.step(direction)
        assert minutes() == [minute] * 2


@pytest.mark.parametrize("order", [(1, 0, 2), (2, 1, 0), (0, 2, 1), (0, 1, 2, 0)])
def test_parts_that_were_joined_in_any_order_have_one_end(tmp_path, order):
    whole = list(lines("a", 1))
    (tmp_path / "night").write_text("".join(line for part in order for line in whole[20 * part :][:20]))
    player = Player(RecordingArchive(Recording(str(tmp_path / "night")), RuleSettings()), RuleSettings())
    wait_until(lambda: not player.archive.is_reading, lambda: "it never read to the end")
    player.go_to_end()
    [shown], [last] = next(player.watch()), Recording(str(tmp_path / "night")).last_of_each_host()
    assert shown.snapshot.time == last.snapshot.time == NOW + timedelta(minutes=MINUTES - 1)
    assert player.archive.span == (NOW.timestamp(), last.snapshot.time.timestamp())


@pytest.mark.parametrize("start", ["", "nohup: ignoring input\n"])
def test_the_dashboard_waits_for_the_first_snapshot_of_a_file(machine, start):
    (machine.home / "night").write_text(start)
    terminal = machine.terminal("--replay", "night")
    terminal.wait_for("no snapshot yet")
    with open(machine.home / "night", "a") as file:
        file.write(next(lines("a", 4111)))
    terminal.wait_for("4111")
    assert "no snapshot yet" not in terminal.text


def test_a_host_whose_recording_has_ended_looks_old(tmp_path):
    (tmp_path / "night").write_text("".join([*lines("a", 1), *list(lines("b", 2))[:5]]))
    player = Player(RecordingArchive(Recording(str(tmp_path / "night")), RuleSettings()), RuleSettings())
    wait_until(lambda: not player.archive.is_reading, lambda: "it never read to the end")
    player.seek(player.archive.span[1])
    assert [each.snapshot.gpus[0].reading_age_seconds for each in next(player.watch())] == [0, 55 * 60]


@pytest.mark.parametrize("save", [str.encode, lambda text: gzip.compress(text.encode())], ids=["plain", "packed"])
def test_the_dashboard_follows_a_file_that_grows(machine, save):
    first, later = (next(lines("a", pid)) for pid in (4111, 4222))
    later = later.replace("09:30:00", "09:30:01")
    (machine.home / "night").write_bytes(save(first + later[:300]))
    terminal = machine.terminal("--replay", "night")
    terminal.wait_for("4111", "REPLAY END")
    with open(machine.home / "night", "ab") as file:
        file.write(save(later[300:]))
    terminal.wait_for("4222")


def test_the_dashboard_goes_on_with_a_file_that_was_rotated(machine):
    (machine.home / "night").write_text(next(lines("a", 4111)))
    terminal = machine.terminal("--replay", "night")
    terminal.wait_for("4111", "REPLAY END")
    (machine.home / "night").rename(machine.home / "night.1")
    (machine.home / "night").write_text(next(lines("a", 4222)).replace("09:30:00", "09:30:05"))
    terminal.wait_for("4222")


def test_it_plays_to_the_end_and_signals_nothing(machine):
    job = machine.start_job()
    (machine.home / "night").write_text("".join(lines("a", job.pid)) + "torn")
    terminal = machine.terminal("--replay", "night")
    terminal.wait_for("REPLAY x1", "train.py", " 0°C")
    terminal.type("xy")
    terminal.type("++++++")
    terminal.wait_for("REPLAY END", "59°C", "TensorFlow")
    terminal.type("N" + ENTER)
    terminal.wait_for("REPLAY PAUSED", f"pid {job.pid}")
    terminal.type("q")
    assert (terminal.wait_for_exit(), job.status) == (0, None)
    assert b"skipped 1 line" in terminal.raw


def test_no_dashboard_opens_for_a_file_that_is_not_there(machine):
    terminal = machine.terminal("--replay", "nowhere")
    assert terminal.wait_for_exit() == 1
    assert "no such file" in terminal.text
