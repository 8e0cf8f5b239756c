import os
import signal
from datetime import datetime

import pytest

from tests.support.snapshots import parse
from tests.support.waiting import PATIENCE_SECONDS


def test_count_gives_that_many_documents_one_a_line(machine):
    machine.add_gpu()

    result = machine.run("--json", "--count", 3, "--interval", 0.1)

    times = [datetime.fromisoformat(parse(line)["time"]) for line in result.stdout.splitlines()]
    assert result.returncode == 0
    assert times[0] < times[1] < times[2] == times[-1]
    assert times[0].tzinfo


def test_each_document_is_flushed(machine):
    machine.add_gpu()

    assert machine.stream(interval=600).next()["gpus"]


def test_a_stream_without_a_driver_says_why(machine):
    machine.driver.installed = False

    result = machine.run("--json", "--count", 1)

    assert result.returncode == 1
    assert parse(result.stdout)["findings"][0]["id"] == "driver-missing"


@pytest.mark.parametrize("arguments", [["--json"], ["--once"], ["--once", "--json"]], ids=" ".join)
def test_a_closed_pipe_ends_it_quietly(machine, arguments):
    machine.add_gpu()
    read_end, write_end = os.pipe()
    os.close(read_end)

    with open(write_end, "w") as closed_pipe:
        result = machine.run(*arguments, stdout=closed_pipe)

    assert result.stderr == ""
    assert result.returncode in (0, -signal.SIGPIPE, 128 + signal.SIGPIPE)


def test_ctrl_c_ends_it_quietly_while_a_gpu_hangs(machine):
    machine.add_gpu().hang()
    stream = machine.stream("--timeout", 1)
    stream.next()

    stream.process.send_signal(signal.SIGINT)

    stream.process.wait(PATIENCE_SECONDS)
    assert stream.process.stderr.read() == ""
