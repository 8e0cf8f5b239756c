import os
import pwd

import pytest

from tests.support.nvml.devices import GIB
from tests.support.snapshots import processes


def test_gpus_are_chosen_by_index_or_uuid_and_keep_their_indices(machine):
    cards = [machine.add_gpu() for _ in range(4)]

    snapshot = machine.snapshot("-i", f"1,{cards[3].uuid}")

    assert [gpu["index"] for gpu in snapshot["gpus"]] == [1, 3]


def test_a_filter_hides_rows_and_changes_no_figure(machine):
    wanted, hidden = machine.start_job("python wanted.py"), machine.start_job("python hidden.py")
    card = machine.add_gpu()
    card.attach(wanted, GIB)
    card.attach(hidden, 2 * GIB)

    snapshot = machine.snapshot("-p", wanted.pid)
    text = machine.run("--once", "-p", wanted.pid).stdout

    assert list(processes(snapshot)) == [wanted.pid]
    assert snapshot["gpus"][0]["memory_used_bytes"] == 3 * GIB
    assert snapshot["gpus"][0]["memory_unattributed_bytes"] == 0
    assert "wanted.py" in text
    assert "hidden.py" not in text


@pytest.mark.parametrize(
    ("user", "rows"),
    [(pwd.getpwuid(os.getuid()).pw_name, 1), (os.getuid(), 1), (os.getuid() + 1, 0)],
    ids=["name", "uid", "someone else"],
)
def test_users_are_chosen_by_name_or_uid(machine, user, rows):
    machine.add_gpu().attach(machine.start_job())

    assert len(processes(machine.snapshot("-u", user))) == rows


def test_a_filter_does_not_turn_an_unreadable_list_into_an_empty_one(machine):
    machine.add_gpu().fail("RunningProcesses")

    assert machine.snapshot("-p", 1)["gpus"][0]["processes"] is None


def test_a_missing_driver_is_not_mistaken_for_a_wrong_id(machine):
    machine.driver.installed = False

    assert [finding["id"] for finding in machine.snapshot("-i", 0, status=1)["findings"]] == ["driver-missing"]
