"""Each test has a lock of its own name, so that it holds up no other."""

import signal
import sys
import uuid

import pytest

# Dawdling between the choice and the claim makes a race certain, unless the lock prevents it.
CONTENDER = """
import contextlib, sys, time
import gputop
from gputop.claims import acquire, holding

holding.LOCK, hold = "\\0" + sys.argv[1], acquire.Hold
acquire.Hold = lambda entries: (print("chosen", flush=True), time.sleep(float(sys.argv[2])), hold(entries))[-1]
if "unlocked" in sys.argv:
    acquire.ledger_lock = lambda timeout: contextlib.nullcontext()
gputop.snapshot()
print("ready", flush=True)
sys.stdin.readline()
try:
    print(*gputop.claim(timeout=float(sys.argv[3])).uuids, flush=True)
except gputop.NotEnoughGpus as error:
    print(error, flush=True)
time.sleep(60)
"""


def contenders(machine, count, *arguments):
    jobs = [machine.start("-c", CONTENDER, *arguments, program=[sys.executable], stdin=-1) for _ in range(count)]
    assert [job.stdout.readline() for job in jobs] == ["ready\n"] * count
    for job in jobs:
        print(file=job.stdin, flush=True)
    return jobs


@pytest.mark.parametrize(("mode", "distinct"), [("locked", 2), ("unlocked", 1)])
def test_only_the_lock_keeps_two_from_one_gpu(machine, add_gpus, mode, distinct):
    add_gpus(2)
    jobs = contenders(machine, 2, uuid.uuid4(), 1, 30, mode)
    assert [job.stdout.readline() for job in jobs] == ["chosen\n"] * 2
    assert len({job.stdout.readline() for job in jobs}) == distinct


def test_a_suspended_holder_is_named_after_a_bounded_wait(machine, add_gpus):
    add_gpus(2)
    lock = uuid.uuid4()
    [holder] = contenders(machine, 1, lock, 60, 30)
    assert holder.stdout.readline() == "chosen\n"
    holder.send_signal(signal.SIGSTOP)
    [other] = contenders(machine, 1, lock, 0, 1)
    assert f"kill -CONT {holder.pid}" in other.stdout.readline()
