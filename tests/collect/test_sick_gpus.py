import pynvml
import pytest

from tests.support.nvml.devices import Sample
from tests.support.snapshots import findings


def states(snapshot):
    return [gpu["state"] for gpu in snapshot["gpus"]]


@pytest.fixture
def cards(machine):
    return [machine.add_gpu() for _ in range(3)]


@pytest.mark.parametrize(
    "error", [pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_UNKNOWN, pynvml.NVML_ERROR_INSUFFICIENT_POWER]
)
def test_a_gpu_without_a_handle_keeps_its_place(machine, cards, error):
    cards[1].fail("GetHandleByIndex", error=error)

    snapshot = machine.snapshot()

    assert states(snapshot) == ["ok", "lost", "ok"]
    assert (snapshot["gpus"][2]["index"], snapshot["gpus"][2]["uuid"]) == (2, cards[2].uuid)
    assert snapshot["gpus"][1]["processes"] is None
    assert [finding["gpus"] for finding in findings(snapshot, "gpu-lost")] == [[1]]


@pytest.mark.parametrize(("mishap", "state"), [("lose", "lost"), ("hang", "unresponsive")])
def test_a_gpu_that_falls_sick_shows_no_old_readings_and_comes_back(machine, cards, mishap, state):
    stream = machine.stream("--timeout", 1)
    stream.until(lambda snapshot: states(snapshot) == ["ok"] * 3)

    getattr(cards[1], mishap)()
    machine.publish()
    sick = stream.until(lambda snapshot: states(snapshot) == ["ok", state, "ok"])
    assert sick["gpus"][1]["uuid"] == cards[1].uuid
    assert sick["gpus"][1]["temperature_celsius"] is None
    assert findings(sick, f"gpu-{state}")

    cards[1].recover()
    machine.publish()
    assert stream.until(lambda snapshot: states(snapshot) == ["ok"] * 3)["findings"] == []


@pytest.mark.parametrize("function", ["GetHandleByIndex", "PowerUsage", "RunningProcesses"])
def test_once_ends_though_a_call_never_returns(machine, cards, function):
    cards[0].hang(function)

    snapshot = machine.snapshot("--timeout", 1)

    assert states(snapshot) == ["unresponsive", "ok", "ok"]
    assert [finding["gpus"] for finding in findings(snapshot, "gpu-unresponsive")] == [[0]]


def test_a_slow_gpu_is_waited_for(machine, cards):
    cards[0].delay("GetName", seconds=1.2)

    assert states(machine.snapshot()) == ["ok"] * 3


def test_a_hung_gpu_is_asked_once_while_the_others_go_on(machine, cards):
    machine.driver.logs_calls = True
    cards[0].hang("PowerUsage")
    stream = machine.stream("--timeout", 1)

    for temperature in 50, 51, 52:
        cards[1].temperature = temperature
        machine.publish()
        stream.until(lambda snapshot: snapshot["gpus"][1]["temperature_celsius"] == cards[1].temperature)

    assert len(machine.driver.calls(f"nvmlDeviceGetPowerUsage {cards[0].handle}")) == 1


def test_a_gpu_that_the_driver_wants_reset_is_not_handed_out(machine):
    field = pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0
    _, sound = (machine.add_gpu(field_values={field: action}) for action in (1, 0))
    snapshot = machine.snapshot()
    assert [gpu["recovery_action"] for gpu in snapshot["gpus"]] == ["reset", "none"]
    assert [finding["gpus"] for finding in findings(snapshot, "hardware-error")] == [[0]]
    assert machine.run("pick").stdout.strip() == sound.uuid


def test_a_gpu_whose_readings_all_ask_for_a_reset_keeps_its_name(machine):
    card = machine.add_gpu()
    card.fail("Memory", "Utilization", "Temperature", "Power", error=pynvml.NVML_ERROR_RESET_REQUIRED)
    snapshot = machine.snapshot()
    assert [(gpu["name"], gpu["uuid"]) for gpu in snapshot["gpus"]] == [(card.name, card.uuid)]
    assert ["reset" in finding["summary"] for finding in snapshot["findings"]] == [True]


def test_samples_under_other_pids_than_the_lists_prove_no_idleness(machine):
    card = machine.add_gpu(utilization=90, raw_samples=[Sample(4_000_001, 90)], temperature=2**32 - 1, architecture=13)
    card.attach(machine.start_job())
    [gpu] = machine.snapshot()["gpus"]
    assert (gpu["processes"][0]["sm_percent"], gpu["temperature_celsius"], gpu["architecture"]) == (None, None, "Rubin")
