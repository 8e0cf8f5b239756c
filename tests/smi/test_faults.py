import os
import signal
from xml.etree import ElementTree

import pynvml as nv
import pytest

from gputop.model import Gpu
from gputop.model.fields import declared
from gputop.smi.fields import GPU_FIELDS
from tests.smi.conftest import SMI
from tests.support.waiting import wait_until

ALL_ONES = 2**32 - 1
QUERY = ["--query-gpu=index", "--format=csv"]


def test_a_corrupt_inforom_fails_the_table_and_spoils_no_other_output(machine, smi):
    machine.add_gpu(rare={"ValidateInforom": b""})
    machine.add_gpu().fail("ValidateInforom", error=nv.NVML_ERROR_CORRUPTED_INFOROM)
    assert smi("", 14).endswith("-+\nWARNING: infoROM is corrupted at gpu 0000:19:00.0\n")
    assert "WARNING" not in smi("-i 0")
    assert smi("--query-gpu=inforom.checksum_validation --format=csv,noheader") == "valid\ninvalid\n"
    assert len(ElementTree.fromstring(smi("-q -x")).findall("gpu")) == 2
    machine.driver.fail("nvmlInit", error=nv.NVML_ERROR_CORRUPTED_INFOROM)
    assert "infoROM" in smi("-L", 14)


@pytest.mark.parametrize(
    ("arguments", "status"), [("", 1), ("-h", 1), ("-q -x -l 1", 1), ("dmon", 1), ("--version", 1), ("-i 9", 6)]
)
def test_a_full_standard_output_gets_one_line(machine, arguments, status):
    machine.add_gpu()
    with open("/dev/full", "w") as full:
        result = machine.run(*arguments.split(), program=[SMI], stdout=full)
        assert result.stderr == "gputop-smi: cannot write to standard output: No space left on device\n"
        assert result.returncode == status
        assert machine.run(*arguments.split(), program=[SMI], stdout=full, stderr=full).returncode == status


def test_a_file_that_takes_only_a_part_is_a_failure(machine):
    machine.add_gpu()
    machine.environment["PYTHONDONTWRITEBYTECODE"] = "1"  # the limit would cut those files short too
    limited = ["prlimit", "--fsize=1000", SMI]
    result = machine.run("-q", "-f", "log", program=limited)
    assert (result.returncode, result.stdout) == (255, "Failed to write: File too large\n")


def test_a_pipe_that_does_not_wait_gets_everything(machine):
    for _ in range(16):
        machine.add_gpu()
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    process = machine.start("-q", "-x", program=[SMI], stdout=writing)
    os.close(writing)
    with open(reading) as pipe:
        assert (len(ElementTree.parse(pipe).findall("gpu")), process.wait()) == (16, 0)


@pytest.mark.parametrize("arguments", [[*QUERY, "-lms", "10"], ["dmon"], ["-q", "-l", "9"]])
def test_a_loop_ends_well_however_many_signals_come(machine, arguments):
    machine.add_gpu()
    loop = machine.start(*arguments, program=[SMI])
    loop.stdout.readline()
    while loop.poll() is None:
        loop.send_signal(signal.SIGTERM)
        loop.send_signal(signal.SIGINT)
    assert (loop.returncode, loop.stderr.read()) == (0, "")


def test_a_loop_ends_well_while_the_driver_is_starting(machine):
    machine.driver.logs_calls = True
    machine.driver.hang("nvmlInit")
    loop = machine.start(*QUERY, "-l", 1, "--timeout", 600, program=[SMI])
    wait_until(lambda: machine.driver.calls("nvmlInit"))
    loop.terminate()
    assert loop.wait() == 0


def test_impossible_readings_are_not_passed_on(machine, smi):
    junk = dict.fromkeys(("utilization", "fan_percent", "pcie_width", "encoder_utilization"), ALL_ONES)
    gpu = machine.add_gpu(**junk, power_watts=ALL_ONES / 1000, clocks=(ALL_ONES,) * 4, ecc_uncorrected=2**64 - 1)
    gpu.pcie_kilobytes_per_second = ALL_ONES, ALL_ONES
    gpu.rare["PcieReplayCounter"] = ALL_ONES
    assert smi("--query-gpu=utilization.gpu,power.draw,temperature.gpu --format=csv,noheader") == "[N/A], [N/A], 40\n"
    for arguments in ("", "-q", "-q -x", "dmon -c 1 -s pucmet"):
        text = smi(arguments)
        assert not any(number in text for number in ("4294967", "4194303", "1844674407")), arguments


def test_a_reading_is_impossible_here_when_it_is_in_a_snapshot():
    for field in GPU_FIELDS:
        if field.reading:
            assert field.unit.bounds == declared(Gpu)[field.reading].unit.bounds, field.key
