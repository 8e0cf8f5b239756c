"""The `gputop` command on a terminal, against the fake driver."""

from tests.support.jobs import TENSORFLOW
from tests.support.nvml.devices import GIB


def test_it_shows_gpus_jobs_and_the_alert_and_follows_changes(machine):
    card = machine.add_gpu()
    card.attach(machine.start_job("python train.py [/data/a]", libraries=TENSORFLOW), 14 * GIB)
    terminal = machine.terminal("--interval", 0.1, columns=140, rows=40)
    terminal.wait_for("T4", "train.py [/data/a]", "TF_FORCE_GPU_ALLOW_GROWTH=true")

    card.attach(machine.start_job("python newcomer.py"), GIB // 4)
    machine.publish()
    terminal.wait_for("newcomer.py")

    terminal.type("q")
    assert terminal.wait_for_exit() == 0
    assert terminal.modes_are_restored


def test_it_draws_before_the_driver_has_started(machine):
    machine.add_gpu()
    machine.driver.logs_calls = True
    machine.driver.hang("nvmlInit")
    terminal = machine.terminal("--timeout", 600)
    terminal.wait_for("gputop")

    machine.driver.recover()
    machine.publish()

    terminal.wait_for("T4")
    assert len(machine.driver.calls("nvmlInit")) == 1


def test_a_hung_gpu_holds_up_neither_the_others_nor_the_exit(machine):
    machine.add_gpu().hang()
    machine.add_gpu().attach(machine.start_job())
    terminal = machine.terminal("--timeout", 600)
    terminal.wait_for("train.py")

    terminal.type("q")

    assert terminal.wait_for_exit() == 0


def test_it_waits_for_a_missing_driver(machine):
    machine.add_gpu()
    machine.driver.fail("nvmlInit")
    terminal = machine.terminal("--interval", 0.1)
    terminal.wait_until(lambda: "driver" in terminal.text.lower())

    machine.driver.recover()
    machine.publish()

    terminal.wait_for("T4")
