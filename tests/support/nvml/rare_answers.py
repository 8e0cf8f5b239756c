"""The functions that only `gputop-smi` calls. Each is "not supported" until its answer is put in a `rare` dictionary.

A line gives the function's signature, as in `answers`, and how to pack its answer.
"""

import struct

from tests.support.nvml.answers import packer, text, uint, ulong

record = packer(bytes)


def counted(letter):
    return packer(lambda numbers: uint(len(numbers)) + struct.pack(f"{len(numbers)}{letter}", *numbers))


def table(prefix, functions):
    def line(name, signature, pack):
        return signature, lambda owner: pack(owner.rare.get(name))

    return {f"{prefix}{name}": line(name, *how) for name, how in functions.items()}


SYSTEM = table(
    "nvml",
    {
        "GetVgpuDriverCapabilities": ("uo", uint),
        "GetExcludedDeviceCount": ("o", uint),
        "GetExcludedDeviceInfoByIndex": ("uo", record),
        "GpuInstanceGetInfo": ("uo", record),
        "SystemGetConfComputeState": ("o", record),
        "SystemGetConfComputeGpusReadyState": ("o", uint),
    },
)

ONE_NUMBER = """AccountingMode AccountingBufferSize BoardId MultiGpuBoard ModuleId VirtualizationMode HostVgpuMode
    GpuMaxPcieLinkGeneration PcieReplayCounter PowerManagementMode"""
TWO_NUMBERS = "DriverModel_v2 GpuOperationMode GspFirmwareMode AutoBoostedClocksEnabled JpgUtilization OfaUtilization"
A_NUMBER_BY_KIND = "ApplicationsClock DefaultApplicationsClock MaxCustomerBoostClock VgpuCapabilities"
A_RECORD = """AddressingMode Pdi PlatformInfo PciInfoExt C2cModeInfoV VgpuHeterogeneousMode BridgeChipInfo FBCStats
    SramEccErrorStatus RepairStatus UnrepairableMemoryFlag_v1 RemappedRows_v2 RowRemapperHistogram MarginTemperature
    ConfComputeProtectedMemoryUsage GpuFabricInfo GpuFabricInfoV Capabilities Hostname_v1"""

GPU = table(
    "nvmlDeviceGet",
    {
        **dict.fromkeys(ONE_NUMBER.split(), ("do", uint)),
        **dict.fromkeys(TWO_NUMBERS.split(), ("doo", uint)),
        **dict.fromkeys(A_NUMBER_BY_KIND.split(), ("duo", uint)),
        **dict.fromkeys(A_RECORD.split(), ("do", record)),
        "BoardPartNumber": ("dS", text),
        "InforomImageVersion": ("dS", text),
        "InforomVersion": ("duS", text),
        "GspFirmwareVersion": ("do", text),
        "LastBBXFlushTime": ("doo", ulong),
        "EncoderStats": ("dooo", uint),
        "DramEncryptionMode": ("doo", record),
        "MemoryErrorCounter": ("duuuo", ulong),
        "RetiredPages": ("duL", counted("Q")),
        "RetiredPages_v2": ("duT", counted("Q")),
        "SupportedMemoryClocks": ("dL", counted("I")),
        "SupportedGraphicsClocks": ("duL", counted("I")),
        "SupportedClocksEventReasons": ("do", ulong),
        "AccountingPids": ("dL", counted("I")),
        "AccountingStats": ("duo", record),
        "P2PStatus": ("dduo", uint),
        "NvLinkCapability": ("duuo", uint),
        "NvLinkErrorCounter": ("duuo", ulong),
        "GpuInstanceProfileInfoV": ("duo", record),
        "GpuInstanceRemainingCapacity": ("duo", uint),
        "GpuInstances": ("duoo", record),
    },
) | table("nvmlDevice", {"ValidateInforom": ("d", record), "WorkloadPowerProfileGetCurrentProfiles": ("do", record)})
