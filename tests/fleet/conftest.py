from contextlib import ExitStack, closing

import pytest

from tests.support.fleet import Fleet
from tests.support.programs import required
from tests.support.prometheus import Prometheus


@pytest.fixture
def fleet(machine):
    with closing(Fleet(machine)) as fleet:
        yield fleet


@pytest.fixture
def start_prometheus(tmp_path):
    program = required("prometheus")
    with ExitStack() as cleanup:
        yield lambda *jobs: cleanup.enter_context(closing(Prometheus(program, tmp_path / "prometheus", jobs)))
