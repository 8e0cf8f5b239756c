import pytest

from tests.support.machine import GPUTOP

SMI = GPUTOP.with_name("gputop-smi")


@pytest.fixture
def smi(machine):
    """Runs gputop-smi, and returns what it printed. Standard error is always silent."""

    def run(arguments="", status=0):
        result = machine.run(*arguments.split(), program=[SMI])
        assert (result.returncode, result.stderr) == (status, ""), result.stdout
        return result.stdout

    return run
