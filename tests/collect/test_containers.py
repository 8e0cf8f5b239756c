"""gputop in a pid namespace of its own, where a listed pid may mean another process."""

import shutil
import subprocess
import sys

import pytest

from tests.support.machine import GPUTOP
from tests.support.nvml.devices import GIB
from tests.support.snapshots import processes

UNSHARE = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
ENTRYPOINT = """
import mmap, subprocess, sys
library = open(sys.argv[1])
mapping = mmap.mmap(library.fileno(), 0, prot=mmap.PROT_READ)
sys.exit(subprocess.call(sys.argv[2:]))
"""


@pytest.fixture(autouse=True, scope="module")
def _needs_namespaces():
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow user and pid namespaces")


def process_1_of_a_container(machine, mapped_library):
    machine.add_gpu().attach(1, 3 * GIB)
    (machine.home / "entrypoint.py").write_text(ENTRYPOINT)
    (machine.home / mapped_library).write_text("ELF")
    container = [*UNSHARE, sys.executable, "entrypoint.py", mapped_library, GPUTOP]
    return processes(machine.snapshot(program=container))[1]


def test_a_hosts_pid_borrows_no_name_from_a_local_process(machine):
    row = process_1_of_a_container(machine, "libcudart.so.12")

    assert row["gpu_memory_bytes"] == 3 * GIB
    assert [row[key] for key in ("name", "user", "command", "cpu_percent")] == [None] * 4


def test_a_local_process_that_loaded_the_driver_is_named(machine):
    assert process_1_of_a_container(machine, "libcuda.so.550.163.01")["name"] == "entrypoint.py"
