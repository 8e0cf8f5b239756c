from tests.support.jobs import TENSORFLOW
from tests.support.nvml.devices import GIB
from tests.support.terminal import DOWN, ENTER, ESCAPE

WINDOW = {"columns": 140, "rows": 40}


def row_of(terminal, host):
    return next((line for line in terminal.lines[1:] if line.split()[:1] == [host]), "")


def test_each_host_has_a_row_from_which_it_opens(machine, fleet):
    fleet.add_host("alpha", gpus=3)
    beta = fleet.add_host("beta", gpus=2)
    beta.driver.gpus[0].attach(beta.start_job("python detect.py", libraries=TENSORFLOW), int(14.1 * GIB))
    beta.publish()
    fleet.add_dead_host("gamma")
    terminal = machine.terminal("--host", "alpha,beta,gamma", "--timeout", 20, **WINDOW)

    terminal.wait_until(lambda: "3 of 3" in row_of(terminal, "alpha"))
    terminal.wait_until(lambda: "1 of 2" in row_of(terminal, "beta") and "TensorFlow" in row_of(terminal, "beta"))
    terminal.wait_until(lambda: "Connection refused" in row_of(terminal, "gamma"))

    terminal.type(DOWN + ENTER)
    terminal.wait_for_no("WORST FINDING")
    terminal.wait_until(lambda: "detect.py" in terminal.text and "alpha" not in terminal.text)

    terminal.type(ESCAPE)
    terminal.wait_for("WORST FINDING", "alpha")
    terminal.wait_until(lambda: "beta" in terminal.highlighted)


def test_a_silent_host_holds_up_no_other(machine, fleet):
    fleet.add_dead_host("mute", silent=True)
    fleet.add_host("alpha")

    terminal = machine.terminal("--host", "mute,alpha", "--timeout", 600, **WINDOW)

    terminal.wait_until(lambda: "1 of 1" in row_of(terminal, "alpha"))
    assert "connecting" in row_of(terminal, "mute")


def test_hosts_are_shown_as_they_answer_however_long_the_interval(machine, fleet):
    fleet.add_host("alpha").bashrc.write_text("sleep 1")
    fleet.add_host("beta")

    terminal = machine.terminal("--host", "alpha,beta", "--interval", 600, "--timeout", 20, **WINDOW)

    terminal.wait_until(lambda: "1 of 1" in row_of(terminal, "alpha"))


def test_an_unknown_host_key_is_a_reason_and_no_prompt(machine, fleet):
    fleet.add_host("stranger", known=False)

    terminal = machine.terminal("--host", "stranger", "--timeout", 20, **WINDOW)

    terminal.wait_for("Host key verification failed")
    assert b"yes/no" not in terminal.raw
