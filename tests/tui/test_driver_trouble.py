"""The dashboard outlasts a driver that is slow, missing or sick."""

import pytest

from tests.support.nvml.devices import Gpu
from tests.tui.steps import open_dashboard


def test_it_draws_and_answers_keys_before_the_driver_has_started(machine, card):
    machine.driver.hang("nvmlInit")
    terminal = open_dashboard(machine, "--timeout", 600, showing="Starting")

    machine.driver.recover()
    machine.publish()

    terminal.wait_for("T4")
    assert len(machine.driver.calls("nvmlInit")) == 1


def test_it_waits_for_a_driver_that_fails_to_start(machine, card):
    machine.driver.fail("nvmlInit")
    terminal = open_dashboard(machine, showing="driver-error")

    machine.driver.recover()
    machine.publish()

    terminal.wait_for("T4")


def test_it_waits_for_a_missing_library(machine, card):
    machine.driver.installed = False
    terminal = open_dashboard(machine, showing="driver-missing")

    machine.driver.installed = True
    machine.publish()

    terminal.wait_for("T4")


def test_a_hung_gpu_does_not_hold_up_the_others(machine, job):
    machine.add_gpu().hang()

    terminal = open_dashboard(machine, "--timeout", 600)

    terminal.wait_for("waiting", "train.py")


@pytest.mark.parametrize(("fall_ill", "state"), [(Gpu.lose, "lost"), (Gpu.hang, "unresponsive")], ids=["lost", "hung"])
def test_a_gpu_that_recovers_is_taken_back(machine, card, job, fall_ill, state):
    terminal = open_dashboard(machine, "--timeout", 1)
    fall_ill(card)
    machine.publish()
    terminal.wait_for(state)

    card.recover()
    card.temperature = 57
    machine.publish()

    terminal.wait_for("57°C", "train.py")
    terminal.wait_for_no(state)


def test_the_readings_of_a_silent_gpu_look_old(machine, card, job):
    terminal = open_dashboard(machine, "--timeout", 600)

    card.hang()
    machine.publish()

    terminal.wait_for("s old")
