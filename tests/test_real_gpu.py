"""Compares gputop with nvidia-smi on this machine's own GPUs."""

import csv
import shutil
import subprocess

import pytest

from tests.support.machine import GPUTOP
from tests.support.nvml.devices import MIB
from tests.support.snapshots import parse

pytestmark = pytest.mark.real_gpu


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def nvidia_smi(query):
    lines = output_of("nvidia-smi", query, "--format=csv,noheader,nounits").splitlines()
    return list(csv.reader(lines, skipinitialspace=True))


@pytest.fixture(scope="module")
def snapshot():
    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode:
        pytest.skip("this machine has no NVIDIA GPU")
    return parse(output_of(GPUTOP, "--once", "--json", "--timeout", "60"))


def test_the_gpus_are_the_same(snapshot):
    assert nvidia_smi("--query-gpu=index,uuid,name,pci.bus_id,driver_version") == [
        [str(gpu["index"]), gpu["uuid"], gpu["name"], gpu["bus_id"], snapshot["driver_version"]]
        for gpu in snapshot["gpus"]
    ]


@pytest.mark.parametrize(
    ("field", "key", "unit", "drift"),
    [
        ("memory.total", "memory_total_bytes", MIB, 1),
        ("memory.used", "memory_used_bytes", MIB, 64),
        ("memory.free", "memory_free_bytes", MIB, 64),
        ("temperature.gpu", "temperature_celsius", 1, 5),
        ("enforced.power.limit", "power_limit_watts", 1, 0.01),
        ("fan.speed", "fan_percent", 1, 10),
    ],
)
def test_the_readings_agree(snapshot, field, key, unit, drift):
    for gpu, [theirs] in zip(snapshot["gpus"], nvidia_smi(f"--query-gpu={field}"), strict=True):
        expected = None if theirs.startswith("[") else pytest.approx(float(theirs) * unit, abs=drift * unit)
        assert gpu[key] == expected


def test_every_compute_process_is_listed(snapshot):
    ours = {(gpu["uuid"], str(row["pid"])) for gpu in snapshot["gpus"] for row in gpu["processes"] or []}

    assert set(map(tuple, nvidia_smi("--query-compute-apps=gpu_uuid,pid"))) <= ours
