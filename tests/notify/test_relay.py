"""Signals through `run --report`, which stays as the command's parent."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from gputop.collect.proc import procfs
from tests.support.machine import GPUTOP
from tests.support.waiting import PATIENCE_SECONDS, wait_until

COUNTS_SIGNALS = """
import os, signal, sys
awaited = {signal.SIGUSR1, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
if sys.argv[1:]:
    os.setsid()
print(os.getpid(), flush=True)
while (number := signal.sigwait(awaited)) != signal.SIGRTMIN:
    print(signal.Signals(number).name, flush=True)
"""


def family(command):
    """gputop, the command and the witness."""
    parent = psutil.Process(command.pid)
    wait_until(lambda: "cat" in [child.name() for child in parent.children()])
    return [parent, *parent.children()]


def to_the_group(command, number):
    family(command)
    os.killpg(command.pid, number)


def to_each_process(command, number):
    for process in family(command):
        process.send_signal(number)


@pytest.mark.parametrize(
    ("send", "arguments"),
    [(subprocess.Popen.send_signal, []), (to_the_group, []), (to_each_process, []), (to_the_group, ["leaves it"])],
)
def test_a_signal_reaches_the_command_once(machine, add_gpus, send, arguments):
    add_gpus()
    command = machine.start("run", "--report", "--", sys.executable, "-c", COUNTS_SIGNALS, *arguments)
    command.stdout.readline()
    send(command, signal.SIGUSR1)
    assert command.stdout.readline() == "SIGUSR1\n"
    command.send_signal(signal.SIGRTMIN)  # it is passed on after any second SIGUSR1
    assert (command.communicate(timeout=PATIENCE_SECONDS)[0], command.returncode) == ("", 0)


def test_nothing_outlives_a_parent_that_is_killed(machine, add_gpus):
    add_gpus()
    command = machine.start("run", "--report", "--", "sh", "-c", "echo; exec sleep 600")
    command.stdout.readline()
    children = family(command)[1:]
    command.kill()
    wait_until(lambda: all(stat is None or stat.has_ended for stat in [procfs.stat(each.pid) for each in children]))


def test_the_command_is_suspended_and_continued_with_its_parent(machine, add_gpus):
    add_gpus()
    with_job_control = ["bash", "-c", 'set -m; "$0" "$@" & read', GPUTOP]
    arguments = "run", "--report", "--", "sh", "-c", "echo $PPID $$; exec sleep 600"
    shell = machine.start(*arguments, program=with_job_control, stdin=subprocess.PIPE)
    pids = [int(pid) for pid in shell.stdout.readline().split()]
    try:
        os.kill(pids[0], signal.SIGTSTP)
        wait_until(lambda: all(procfs.stat(pid).is_stopped for pid in pids))
        os.kill(pids[0], signal.SIGCONT)
        wait_until(lambda: not any(procfs.stat(pid).is_stopped for pid in pids))
    finally:
        os.killpg(pids[0], signal.SIGKILL)
