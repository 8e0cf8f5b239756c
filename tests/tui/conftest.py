import pytest

from tests.support.jobs import TENSORFLOW
from tests.support.nvml.devices import GIB, MIB


@pytest.fixture
def card(machine):
    machine.driver.logs_calls = True
    return machine.add_gpu()


@pytest.fixture
def job(machine, card):
    job = machine.start_job("python train.py")
    card.attach(job, 2 * GIB)
    return job


@pytest.fixture
def hog(machine, card):
    job = machine.start_job("python train.py", libraries=TENSORFLOW)
    card.attach(job, 14 * GIB)
    return job


@pytest.fixture
def many_jobs(machine, card):
    """job00.py to job39.py, in the table's first order."""
    jobs = [machine.start_job(f"python job{number:02}.py") for number in range(40)]
    for number, job in enumerate(jobs):
        card.attach(job, (200 - number) * MIB)
    return jobs
