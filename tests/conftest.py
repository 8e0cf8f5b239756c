import contextlib
import uuid

import hypothesis
import pytest

from tests.support.machine import Machine

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def machine(tmp_path):
    with contextlib.closing(Machine(tmp_path)) as machine:
        yield machine


@pytest.fixture
def add_gpus(machine):
    """With UUIDs of their own, since tests that run side by side share the one ledger."""
    return lambda count=1, **readings: [machine.add_gpu(uuid=f"GPU-{uuid.uuid4()}", **readings) for _ in range(count)]
