import uuid

import pytest


@pytest.fixture
def add_gpus(machine):
    """With UUIDs of their own, since tests that run side by side share the one ledger."""
    return lambda count=1, **readings: [machine.add_gpu(uuid=f"GPU-{uuid.uuid4()}", **readings) for _ in range(count)]
