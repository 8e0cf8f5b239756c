"""Days of a dashboard's life in minutes: jobs come and go, and what gputop holds must stay flat."""

import json
import subprocess
import sys
from collections import deque
from pathlib import Path
from typing import NamedTuple

from tests.support.jobs import PYTORCH, TENSORFLOW
from tests.support.nvml.devices import GIB

SUBJECT = Path(__file__).with_name("soak_subject.py")
SAMPLES_PER_JOB = 50
JOBS_AT_ONCE = 4
WARM_UP_SHARE = 0.3
# The allocator takes memory from the system a MiB at a time.
TOLERANCES = {"memory, MiB": 1.5, "threads": 0, "open files": 0}


class Resource(NamedTuple):
    name: str
    warm: float
    last: float

    @property
    def grew(self):
        return self.last - self.warm > TOLERANCES[self.name]


def run_soak(machine, samples):
    soak = Soak(machine)
    jobs = samples // SAMPLES_PER_JOB
    warm_up = int(jobs * WARM_UP_SHARE)
    warm = soak.holdings_after(range(warm_up))
    last = soak.holdings_after(range(warm_up, jobs))
    return [Resource(name, warm[name], last[name]) for name in TOLERANCES]


class Soak:
    """Changes the machine from outside, so that the subject's process holds only what gputop does."""

    def __init__(self, machine):
        self._machine = machine
        self._gpus = machine.add_gpu(), machine.add_gpu()
        self._running = deque()
        self._subject = machine.start(program=[sys.executable, SUBJECT], stdin=subprocess.PIPE, stderr=None)

    def holdings_after(self, job_numbers):
        for number in job_numbers:
            self._replace_oldest_job(number)
            seen = self._ask(SAMPLES_PER_JOB)
            assert set(seen) == {job.pid for _, job in self._running}, f"the sampler fell behind: {seen}"
        return self._ask("holdings")

    def _replace_oldest_job(self, number):
        if len(self._running) == JOBS_AT_ONCE:
            gpu, job = self._running.popleft()
            gpu.detach(job)
            job.stop()
        is_hog = number % JOBS_AT_ONCE == 0
        job = self._machine.start_job(f"python job{number}.py", libraries=TENSORFLOW if is_hog else PYTORCH)
        gpu = self._gpus[0 if is_hog else 1]
        gpu.attach(job, 14 * GIB if is_hog else GIB, sm_percent=number % 30)
        gpu.utilization = number % 100
        self._running.append((gpu, job))
        self._machine.publish()

    def _ask(self, order):
        print(order, file=self._subject.stdin, flush=True)
        answer = self._subject.stdout.readline()
        assert answer, "the subject has crashed"
        return json.loads(answer)
