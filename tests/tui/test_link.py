"""The SSH link drops, stalls or is slow."""

import signal

import pytest

from tests.support.nvml.devices import MIB
from tests.support.terminal import CTRL_L
from tests.support.waiting import PATIENCE_SECONDS
from tests.tui.steps import open_dashboard, wait_for_samples


@pytest.mark.parametrize("controlling", [True, False], ids=["with SIGHUP", "without SIGHUP"])
@pytest.mark.parametrize("stalls_first", [False, True], ids=["at once", "after a stall"])
def test_a_dropped_link_ends_the_program(machine, job, controlling, stalls_first):
    terminal = open_dashboard(machine, controlling=controlling)
    if stalls_first:
        terminal.stall()
        terminal.type(CTRL_L)
        wait_for_samples(machine, 3)

    terminal.hang_up()

    assert terminal.wait_for_exit() == 128 + signal.SIGHUP


def test_a_stall_neither_stops_sampling_nor_ends_in_a_flood(machine, card):
    crews = [[machine.start_job(f"python {letter * 30}.py") for _ in range(12)] for letter in "ab"]

    def show_only(jobs):
        card.listings.clear()
        for job in jobs:
            card.attach(job, 100 * MIB)
        machine.publish()

    show_only(crews[0])
    terminal = open_dashboard(machine, "--interval", 0.05, showing="aaa")
    terminal.stall()
    for change in range(30):
        show_only(crews[change % 2])
        wait_for_samples(machine, 2)
    show_only([machine.start_job("python newest.py")])
    wait_for_samples(machine, 2)
    before = len(terminal.raw)

    terminal.wait_for("newest.py")

    # The frame that was on its way, the one that waited, and one that may still be in the making.
    backlog = terminal.raw[before:]
    assert backlog.count(b"a" * 30) + backlog.count(b"b" * 30) <= 3 * len(crews[0])


def test_it_can_be_ended_during_a_stall(machine, job):
    terminal = open_dashboard(machine)
    terminal.stall()
    terminal.type(CTRL_L)
    wait_for_samples(machine, 3)

    terminal.process.terminate()

    assert terminal.process.wait(PATIENCE_SECONDS) == 128 + signal.SIGTERM
    terminal.read()
    terminal.assert_clean()


def test_only_the_characters_that_changed_are_sent(machine, card, job):
    terminal = open_dashboard(machine)
    terminal.wait_for("40°C", "train.py")
    before = len(terminal.raw)

    card.temperature = 57
    machine.publish()
    terminal.wait_for("57°C")

    sent = terminal.raw[before:].decode()
    assert "57" in sent
    assert not [word for word in ("T4", "°C", "train.py", "quit") if word in sent]
