import pytest

import gputop


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--frobnicate", "--frobnicate"),
        ("frobnicate", "frobnicate"),
        ("--interval 0", "interval"),
        ("--interval=-1", "interval"),
        ("--interval nan", "interval"),
        ("--interval soon", "interval"),
        ("--timeout 0", "timeout"),
        ("--json --count 0", "count"),
        ("--count 2", "count"),
        ("--pid ana", "pid"),
        ("--once --id 7", "7"),
        ("--json --id 7", "7"),
        ("--once --json --id GPU-ffff", "GPU-ffff"),
        ("--once --id ²", "²"),
    ],
)
def test_wrong_usage_gets_one_line_and_status_2(machine, arguments, cause):
    machine.add_gpu()

    result = machine.run(*arguments.split())

    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize("timeout", ["inf", "1e300"])
def test_an_endless_timeout_is_obeyed_or_refused(machine, timeout):
    machine.add_gpu()

    assert machine.run("--once", "--timeout", timeout).returncode in (0, 2)


@pytest.mark.parametrize(("flag", "answer"), [("--version", gputop.__version__), ("--help", "--demo")])
def test_version_and_help_need_no_driver(machine, flag, answer):
    machine.driver.installed = False

    result = machine.run(flag)

    assert result.returncode == 0
    assert answer in result.stdout
