import ctypes
import struct

import pynvml as nv

from tests.smi.cards import fields, filled


def test_the_status_of_nvlinks(machine, smi):
    linked, unbridged, _ = (machine.add_gpu() for _ in range(3))
    linked.nvlinks, unbridged.nvlinks = [unbridged, None], [None]
    linked.field_values = fields(DEV_NVLINK_GET_SPEED=26562)
    assert smi("nvlink --status").splitlines() == [
        f"GPU 0: Tesla T4 (UUID: {linked.uuid})",
        "\t Link 0: 26.562 GB/s",
        "\t Link 1: <inactive>",
        f"GPU 1: Tesla T4 (UUID: {unbridged.uuid})",
        "NVML: Unable to retrieve NVLink information as all links are inActive",
    ]
    assert smi("nvlink -s -i 2") == ""
    assert smi("nvlink -s -l 7", 2) == "There is no link 7.\n"
    linked.lose()
    assert smi("nvlink -s -i 0", 15).endswith("GPU is lost\n")


def test_the_other_views_of_an_nvlink(machine, smi):
    gpu, other = machine.add_gpu(), machine.add_gpu()
    gpu.nvlinks = [other, other]
    gpu.field_values = fields(1, DEV_NVLINK_THROUGHPUT_DATA_TX=5, DEV_NVLINK_REMOTE_NVLINK_ID=9)
    gpu.rare = {"NvLinkErrorCounter": {(1, 0): 3}, "NvLinkCapability": {(1, 0): 1}}
    lines = [line.removeprefix("\t Link 1") for line in smi("nvlink -l 1 -R -gt d -e -c").splitlines()]
    assert lines[1:8] == [
        f": Remote Device {other.bus_id}: Link 9",
        ": Data Tx: 5 KiB",
        ": Data Rx: N/A",
        ": Replay Errors: 3",
        ": Recovery Errors: N/A",
        ": CRC Errors: N/A",
        ", P2P is supported: true",
    ]


def test_the_other_matrices(machine, smi):
    first, second, third = (machine.add_gpu() for _ in range(3))
    first.nvlinks, second.nvlinks, first.common_ancestors = [second], [first], {second: 30}
    first.rare["P2PStatus"] = {(second.handle, 1): 0, (third.handle, 1): 1}
    assert smi("topo -mp").splitlines()[1].split("\t")[2] == "PHB"
    assert [line.split() for line in smi("topo -p2p w").splitlines()[1:3]] == [
        ["GPU0", "X", "OK", "CNS"],
        ["GPU1", "U", "X", "U"],
    ]


def test_dmon_has_the_counters_from_its_first_line(machine, smi):
    machine.add_gpu(counters={"SM_UTIL": 81.6, "PCIE_TX_PER_SEC": 1200})
    machine.add_gpu(counters={"SM_UTIL": 5})
    machine.add_gpu()
    rows = [line.split()[-3:] for line in smi("dmon -c 2 -s p --gpm-metrics 2,3,20").splitlines()]
    assert rows[:2] == [["smutil", "smocc", "pcitx"], ["GPM:%", "GPM:%", "GPM:MiB/s"]]
    assert rows[2:] == [["81", "-", "1200"], ["5", "-", "-"], ["-", "-", "-"]] * 2


def test_dmon_as_csv(machine, smi):
    machine.add_gpu()
    assert smi("dmon -c 1 -s c --format csv,nounit") == "#gpu, mclk, pclk\n0, 5000, 585\n"
    assert smi("dmon -c 1 -s c --format csv,noheader") == "0, 5000, 585\n"


def test_pmon_keeps_the_drivers_order(machine, smi):
    whole, cut = machine.add_gpu(), machine.add_gpu()
    pids = [5_000_003, 5_000_001, 5_000_002, 5_000_006, 5_000_004, 5_000_005]
    for device, pid in zip([whole] * 3 + [cut.add_mig() for _ in range(3)], pids, strict=True):
        device.attach(pid)
    assert [int(line.split()[1]) for line in smi("pmon -c 1").splitlines()[2:]] == pids
    cut.fail("RunningProcesses", error=nv.NVML_ERROR_NO_PERMISSION)
    assert [int(line.split()[1]) for line in smi("pmon -c 1").splitlines()[2:]] == pids


def test_mig_profiles_and_instances(machine, smi):
    machine.add_gpu()
    gpu = machine.add_gpu()
    gpu.add_mig()
    sizes = {"instanceCount": 2, "multiprocessorCount": 42, "copyEngineCount": 3, "memorySizeMB": 20096}
    gpu.rare = {
        "GpuInstanceProfileInfoV": {2: filled(nv.c_nvmlGpuInstanceProfileInfo_v2_t, id=9, name="MIG 3g.20gb", **sizes)},
        "GpuInstanceRemainingCapacity": {9: 1},
        "GpuInstances": {9: (ctypes.c_void_p(55), ctypes.c_uint(1))},
    }
    machine.driver.rare["GpuInstanceGetInfo"] = {55: struct.pack("Q4I", 0, 2, 9, 4, 3)}
    profiles, instances = smi("mig -lgip").splitlines(), smi("mig -lgi").splitlines()
    assert ({*map(len, profiles)}, {*map(len, instances)}) == ({79}, {57})
    assert " ".join(profiles[5].split()) == "| 1 MIG 3g.20gb 9 1/2 19.62 No 42 0 0 |"
    assert " ".join(instances[5].split()) == "| 1 MIG 3g.20gb 9 2 4:3 |"
    gpu.fail("GetGpuInstances", error=nv.NVML_ERROR_NO_PERMISSION)
    assert smi("mig -lgi", 4) == "Failed to read the GPU instances of GPU 1: Insufficient Permissions\n"


def test_what_the_driver_says_of_the_whole_machine(machine, smi):
    machine.add_gpu()
    machine.driver.rare = {
        "GetExcludedDeviceCount": 0,
        "SystemGetConfComputeState": nv.c_nvmlConfComputeSystemState_t(0, 1, 0),
        "SystemGetConfComputeGpusReadyState": 0,
    }
    assert smi("-B") == "No excluded devices found.\n"
    assert smi("conf-compute -f -grs") == "CC status: ON\nConfidential Compute GPUs Ready state: not-ready\n"
