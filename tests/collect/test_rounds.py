"""What a sampler that keeps running leaves unasked in a round, and that its readings stay true all the same."""

import json
import os
import sys
import time

import pytest

from gputop.collect.proc import procfs
from gputop.collect.proc.tree import KTHREADD, ProcessTree
from tests.support.jobs import ABSENT_PID
from tests.support.nvml.devices import GIB, MIB

SAMPLER = """
import sys
from gputop.collect.sampler import Sampler
from gputop.collect.sampling_options import SamplingOptions
from gputop.formats.to_json import json_text
sampler = Sampler(30, SamplingOptions(slow_seconds=float(sys.argv[1])))
for _ in sys.stdin:
    print(json_text(sampler.sample(30).gpus[0]), flush=True)
"""


@pytest.fixture
def rounds(machine):
    """Starts a sampler, and returns a function that has it read the first GPU once more."""

    def start(slow_seconds=3600):
        machine.driver.logs_calls = True
        sampler = machine.start("-c", SAMPLER, slow_seconds, program=[sys.executable], stdin=-1)

        def read():
            machine.publish()
            print(file=sampler.stdin, flush=True)
            return json.loads(sampler.stdout.readline())

        return read

    return start


def contexts(gpu):
    return {process["pid"]: process["contexts"] for process in gpu["processes"]}


def test_empty_lists_are_not_asked_for_again_while_the_memory_stays_the_same(machine, rounds):
    machine.add_gpu().attach(ABSENT_PID)
    read = rounds()
    assert [contexts(read()) for _ in range(3)] == [{ABSENT_PID: ["compute"]}] * 3
    asked = [len(machine.driver.calls(f"nvmlDeviceGet{kind}Running")) for kind in ("Compute", "Graphics", "MPSCompute")]
    assert asked == [3, 1, 1]


@pytest.mark.parametrize("context", ["compute", "graphics", "mps"])
def test_a_process_is_seen_to_come_and_to_go_in_the_next_round(machine, rounds, context):
    card, read = machine.add_gpu(), rounds()
    assert contexts(read()) == contexts(read()) == {}
    card.attach(ABSENT_PID, MIB, contexts=[context])
    assert contexts(read()) == contexts(read()) == {ABSENT_PID: [context]}
    card.detach(ABSENT_PID)
    assert contexts(read()) == {}


@pytest.mark.parametrize("context", ["compute", "graphics", "mps"])
def test_a_process_that_takes_the_place_of_one_of_its_size_is_seen_at_once(machine, rounds, context):
    card = machine.add_gpu()
    card.attach(ABSENT_PID, GIB)
    read = rounds()
    assert contexts(read()) == contexts(read()) == {ABSENT_PID: ["compute"]}
    card.detach(ABSENT_PID)
    card.attach(ABSENT_PID - 1, GIB, contexts=[context])
    assert contexts(read()) == {ABSENT_PID - 1: [context]}


@pytest.mark.parametrize(("memory_total", "slow_seconds"), [(None, 3600), (15 * GIB, 0.05)])
def test_a_process_that_the_memory_does_not_show_is_seen_too(machine, rounds, memory_total, slow_seconds):
    card = machine.add_gpu(memory_total=memory_total)
    read = rounds(slow_seconds)
    assert contexts(read()) == {}
    card.attach(ABSENT_PID, 0, contexts=["graphics"])
    time.sleep(0.1)
    assert contexts(read()) == {ABSENT_PID: ["graphics"]}


def test_a_list_that_could_not_be_read_is_tried_again_in_the_next_round(machine, rounds):
    machine.add_gpu().attach(ABSENT_PID)
    machine.driver.gpus[0].fail("GraphicsRunningProcesses")
    read = rounds()
    assert [read()["processes_partial"] for _ in range(3)] == [True] * 3


def test_what_a_card_lacks_keeps_its_reason_and_is_asked_for_seldom(machine, rounds):
    card = machine.add_gpu(fan_percent=None)
    read = rounds(slow_seconds=0.2)
    for _ in range(3):
        assert read()["unavailable"]["fan_percent"] == "not-supported"
        time.sleep(0.2)
    assert len(machine.driver.calls("nvmlDeviceGetFanSpeed")) < len(machine.driver.calls("nvmlDeviceGetComputeMode"))
    card.fan_percent = 40
    time.sleep(2.4)
    assert read()["fan_percent"] == 40


def test_a_gpu_that_is_lost_between_slow_rounds_is_lost_at_once(machine, rounds):
    card, read = machine.add_gpu(), rounds()
    assert read()["state"] == "ok"
    card.fail(error=15)
    assert read()["state"] == "lost"


@pytest.mark.skipif(
    procfs.in_container() or not procfs.read(KTHREADD, f"task/{KTHREADD}/children"),
    reason="the kernel's threads are not listed here",
)
def test_the_tree_of_processes_leaves_out_the_kernels_threads():
    tree = ProcessTree({})
    assert os.getpid() in tree.children(os.getppid())
    assert len(tree.children(KTHREADD)) < 5  # one may have started meanwhile
