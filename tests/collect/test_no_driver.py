import json
import shutil
from pathlib import Path

import pynvml
import pytest

from tests.support.compiler import compiled
from tests.support.machine import GPUTOP
from tests.support.snapshots import findings

INIT_ERRORS = {
    "driver-not-loaded": pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
    "driver-mismatch": pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH,
    "driver-error": pynvml.NVML_ERROR_UNKNOWN,
}


@pytest.mark.parametrize("cause", ["driver-missing", "no-gpus", *INIT_ERRORS])
def test_each_cause_has_its_own_answer(machine, cause):
    machine.driver.installed = cause != "driver-missing"
    if cause in INIT_ERRORS:
        machine.driver.fail("nvmlInit", error=INIT_ERRORS[cause])

    snapshot = machine.snapshot(status=1)
    text = machine.run("--once")

    [finding] = snapshot["findings"]
    assert (finding["id"], snapshot["gpus"]) == (cause, [])
    assert finding["fix"]
    assert text.returncode == 1
    assert finding["summary"] in " ".join((text.stdout + text.stderr).split())


def test_a_mismatch_names_the_librarys_version_and_says_to_reboot(machine):
    machine.driver.version = "550.163.01"
    machine.driver.fail("nvmlInit", error=pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)

    [finding] = machine.snapshot(status=1)["findings"]

    assert "550.163.01" in " ".join([finding["summary"], *finding["evidence"]])
    assert "reboot" in finding["fix"].lower()


@pytest.mark.parametrize("function", ["nvmlInit", "GetCount"])
def test_a_driver_that_never_starts_is_an_answer_too(machine, function):
    machine.add_gpu()
    machine.driver.hang(function)

    assert findings(machine.snapshot("--timeout", 0.3, status=1), "driver-error")


def test_a_slow_driver_is_started_once(machine):
    machine.add_gpu()
    machine.driver.logs_calls = True
    machine.driver.delay("nvmlInit", seconds=0.5)
    stream = machine.stream()

    assert [len(stream.next()["gpus"]) for _ in range(3)] == [1, 1, 1]
    assert len(machine.driver.calls("nvmlInit")) == 1


def replace_binding(machine, source):
    (machine.site_packages / "pynvml.py").write_text(source)
    machine.environment["PYTHONPATH"] = str(machine.site_packages)


@pytest.mark.parametrize("source", ["", "raise ImportError('gone')", "print 'Python 2'"])
def test_a_foreign_binding_is_named_with_its_fix(machine, source):
    machine.add_gpu()
    replace_binding(machine, source)

    [finding] = machine.snapshot(status=1)["findings"]

    assert "nvidia-ml-py" in finding["fix"]


@pytest.mark.parametrize(
    "sabotage", ["del nvmlDeviceGetPowerUsage", "def nvmlDeviceGetPowerUsage(handle): raise RuntimeError"]
)
def test_a_misbehaving_binding_costs_one_field(machine, sabotage):
    machine.add_gpu(temperature=57)
    replace_binding(machine, f"{Path(pynvml.__file__).read_text()}\n{sabotage}\n")

    [gpu] = machine.snapshot()["gpus"]

    assert (gpu["state"], gpu["power_watts"], gpu["temperature_celsius"]) == ("ok", None, 57)


def test_error_28_means_no_gpus(machine):
    machine.driver.fail("nvmlInit", error=28)
    assert findings(machine.snapshot(status=1), "no-gpus")


def test_a_stub_is_named_and_its_banner_reaches_no_output(machine):
    stub = compiled('int puts(const char *); int nvmlInit_v2(void) { puts("a stub"); return 9; }', "-shared", "-fPIC")
    path = shutil.copy(stub, machine.home / "libnvidia-ml.so.1")
    result = machine.run(program=["env", f"LD_LIBRARY_PATH={machine.home}", GPUTOP, "--once", "--json"])
    [finding] = json.loads(result.stdout)["findings"]
    assert (str(path) in finding["summary"], "modprobe" in finding["fix"], result.stderr) == (True, False, "")
