"""How a monitor's costs are measured. Each measure makes sure that the monitor did show the jobs."""

import select
import statistics
import time
from typing import NamedTuple

import psutil

from benchmarks.scenes import JOB_NAME
from tests.support.machine import end_group
from tests.support.nvml.devices import MIB
from tests.support.waiting import PATIENCE_SECONDS

WINDOW = {"columns": 160, "rows": 50}
WARM_UP_SECONDS = 3


class Costs(NamedTuple):
    cpu_percent: float
    kilobytes_per_second: float
    resident_mib: float


def in_turns(measure, scene, commands, runs):
    """A median for each command. Turns share out a noisy machine, and an extra first one fills the caches."""
    rounds = [[measure(scene, command) for command in commands] for _ in range(1 + runs)]
    return [statistics.median(figures) for figures in zip(*rounds[1:], strict=True)]


def seconds_to_finish(scene, command, shows=JOB_NAME):
    process = scene.machine.start(program=command)
    start = time.perf_counter()
    output, errors = process.communicate()
    seconds = time.perf_counter() - start
    assert shows in output, f"{command} did not show {shows}:\n{output}{errors}"
    return seconds


def seconds_to_first_data(scene, command):
    terminal = scene.machine.terminal(program=command, **WINDOW)
    start = time.perf_counter()
    wait_for_output(terminal, JOB_NAME)
    seconds = time.perf_counter() - start
    end_group(terminal.process)
    return seconds


def running_costs(scene, commands, seconds):
    """All run at once, and so under the same load."""
    terminals = [scene.machine.terminal(program=command, **WINDOW) for command in commands]
    for terminal in terminals:
        wait_for_output(terminal, JOB_NAME)
    watch(scene, terminals, WARM_UP_SECONDS)
    meters = [Meter(terminal) for terminal in terminals]
    watch(scene, terminals, seconds)
    return [meter.costs() for meter in meters]


class Meter:
    """Counts from the moment that it is made."""

    def __init__(self, terminal):
        self._terminal = terminal
        self._process = psutil.Process(terminal.process.pid)
        self._start = self._totals()

    def costs(self):
        seconds, cpu_seconds, sent = (now - then for now, then in zip(self._totals(), self._start, strict=True))
        return Costs(100 * cpu_seconds / seconds, sent / 1000 / seconds, self._process.memory_info().rss / MIB)

    def _totals(self):
        cpu = self._process.cpu_times()
        cpu_seconds = cpu.user + cpu.system + cpu.children_user + cpu.children_system
        return time.monotonic(), cpu_seconds, len(self._terminal.raw)


def wait_for_output(terminal, text):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while text.encode() not in terminal.raw:
        assert time.monotonic() < deadline, f"{terminal.process.args} did not show {text}:\n{terminal.text}"
        read_next([terminal], deadline)


def watch(scene, terminals, seconds):
    start = time.monotonic()
    for second in range(1, seconds + 1):
        scene.change_readings()
        while time.monotonic() < start + second:
            read_next(terminals, start + second)


def read_next(terminals, deadline):
    for terminal in select.select(terminals, [], [], max(deadline - time.monotonic(), 0))[0]:
        terminal.read()
        assert terminal.process.poll() is None, f"{terminal.process.args} ended:\n{terminal.text}"
