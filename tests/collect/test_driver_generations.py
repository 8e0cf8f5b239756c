import pytest

from tests.support.nvml.devices import GIB
from tests.support.nvml.generations import CUDA_VERSIONS
from tests.support.snapshots import processes


@pytest.mark.parametrize("version", CUDA_VERSIONS)
def test_every_generation_gives_the_same_answers(machine, version):
    machine.driver.version = version
    card = machine.add_gpu(temperature=57, clock_event_reasons=0x1)
    sizes = {machine.start_job().pid: size * GIB for size in (1, 2, 5)}
    for pid, size in sizes.items():
        card.attach(pid, size)

    snapshot = machine.snapshot()

    assert snapshot["driver_version"] == version
    assert {pid: row["gpu_memory_bytes"] for pid, row in processes(snapshot).items()} == sizes
    assert snapshot["gpus"][0]["temperature_celsius"] == 57
    assert snapshot["gpus"][0]["clock_event_reasons"] == ["idle"]
    assert snapshot["gpus"][0]["memory_used_bytes"] == 8 * GIB
    assert snapshot["findings"] == []


def test_symbols_decide_and_not_the_version_number(machine):
    machine.driver.version = "418.87.01"
    machine.driver.fail("GetDriverVersion")
    job = machine.start_job()
    machine.add_gpu().attach(job)

    assert list(processes(machine.snapshot())) == [job.pid]


def test_the_reserve_is_unknown_on_drivers_that_do_not_tell_it(machine):
    machine.driver.version = "470.57.02"
    machine.add_gpu()

    assert machine.snapshot()["gpus"][0]["memory_reserved_bytes"] is None
