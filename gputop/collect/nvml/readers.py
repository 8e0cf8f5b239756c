"""How each reading of a GPU or MIG device is had from NVML, under its name in the model."""

from collections.abc import Callable, Iterable
from typing import Any

from gputop.base.units import KIB
from gputop.collect.nvml.driver import BINDING_ERROR, NOT_SUPPORTED, OLD_DRIVER, Driver, Unavailable, text_of
from gputop.model import GENERATIONS

MEMORY_V2 = 0x02000028
GPU_SENSOR = 0
SM_CLOCK, MEMORY_CLOCK = 1, 2
CORRECTED, UNCORRECTED = 0, 1
VOLATILE = 0
SENT, RECEIVED = 0, 1
UNKNOWN_PERFORMANCE_STATE = 32
ARCHITECTURES = dict(enumerate(GENERATIONS, start=2))  # NVML numbers them in order
COMPUTE_MODES = ("default", "exclusive-thread", "prohibited", "exclusive-process")
CLOCK_EVENTS = {
    0x001: "idle",
    0x002: "application-clocks",
    0x004: "power-cap",
    0x008: "hardware-slowdown",
    0x010: "sync-boost",
    0x020: "software-thermal",
    0x040: "hardware-thermal",
    0x080: "power-brake",
    0x100: "display-clock",
    0x200: "board-limit",
    0x400: "reliability",
}


class Device:
    """A GPU or MIG device during one round. The driver hears each question once."""

    def __init__(self, driver: Driver, handle: Any) -> None:
        self.driver = driver
        self.handle = handle
        self._answers: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def at(cls, driver: Driver, index: int) -> "Device":
        return cls(driver, driver.call("DeviceGetHandleByIndex", index))

    def get(self, *question: Any) -> Any:
        """`get("ClockInfo", 1)` is `nvmlDeviceGetClockInfo(handle, 1)`."""
        if question not in self._answers:
            self._answers[question] = self.driver.call(f"DeviceGet{question[0]}", self.handle, *question[1:])
        return self._answers[question]

    def get_either(self, new: tuple[Any, ...], old: tuple[Any, ...]) -> Any:
        """NVML deprecates functions whose successors are missing from drivers that are still in use."""
        try:
            return self.get(*new)
        except Unavailable as failure:
            if failure.reason not in (OLD_DRIVER, NOT_SUPPORTED, BINDING_ERROR):
                raise
        return self.get(*old)

    def attempt(self, reader: "Reader") -> Any:
        try:
            return reader(self)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Unavailable(BINDING_ERROR) from None  # the answer had another shape than nvidia-ml-py's

    def read_all(self, names: Iterable[str]) -> tuple[dict[str, Any], dict[str, str]]:
        """The readings that could be had, and a reason for each of the others."""
        values, reasons = {}, {}
        for name in names:
            try:
                values[name] = self.attempt(READERS[name])
            except Unavailable as failure:
                reasons[name] = failure.reason
        return values, reasons


Reader = Callable[[Device], Any]


def number(*question: Any) -> Reader:
    return lambda device: int(device.get(*question))


def watts(*question: Any) -> Reader:
    return lambda device: device.get(*question) / 1000


def memory(part: str) -> Reader:
    def read(device: Device) -> int:
        # The first version counts the driver's reserve as used, so an idle card would not read 0.
        answer = device.get_either(("MemoryInfo", MEMORY_V2), ("MemoryInfo",))
        if not answer.total:
            raise Unavailable(NOT_SUPPORTED)  # unified memory
        if not hasattr(answer, part):
            raise Unavailable(OLD_DRIVER)
        return int(getattr(answer, part))

    return read


def architecture(device: Device) -> str:
    if (name := ARCHITECTURES.get(device.get("Architecture"))) is None:
        raise Unavailable(NOT_SUPPORTED)
    return name


def temperature(device: Device) -> int:
    return int(device.get_either(("TemperatureV", GPU_SENSOR), ("Temperature", GPU_SENSOR)))


def performance_state(device: Device) -> str:
    if (state := device.get("PerformanceState")) == UNKNOWN_PERFORMANCE_STATE:
        raise Unavailable(NOT_SUPPORTED)
    return f"P{state:d}"


def clock_event_mask(device: Device) -> int:
    return int(device.get_either(("CurrentClocksEventReasons",), ("CurrentClocksThrottleReasons",)))


def clock_event_reasons(device: Device) -> tuple[str, ...]:
    mask = clock_event_mask(device)
    bits = (1 << shift for shift in range(mask.bit_length()))
    return tuple(CLOCK_EVENTS.get(bit, hex(bit)) for bit in bits if mask & bit)


READERS: dict[str, Reader] = {
    "uuid": lambda device: str(device.get("UUID")),
    "name": lambda device: str(device.get("Name")),
    "bus_id": lambda device: text_of(device.get("PciInfo").busId),
    "compute_capability": lambda device: "{:d}.{:d}".format(*device.get("CudaComputeCapability")),
    "architecture": architecture,
    "utilization_percent": lambda device: int(device.get("UtilizationRates").gpu),
    "memory_bus_percent": lambda device: int(device.get("UtilizationRates").memory),
    "encoder_percent": lambda device: int(device.get("EncoderUtilization")[0]),
    "decoder_percent": lambda device: int(device.get("DecoderUtilization")[0]),
    "temperature_celsius": temperature,
    "power_watts": watts("PowerUsage"),
    "power_limit_watts": watts("EnforcedPowerLimit"),
    "fan_percent": number("FanSpeed"),
    "memory_total_bytes": memory("total"),
    "memory_used_bytes": memory("used"),
    "memory_free_bytes": memory("free"),
    "memory_reserved_bytes": memory("reserved"),
    "sm_clock_mhz": number("ClockInfo", SM_CLOCK),
    "sm_clock_max_mhz": number("MaxClockInfo", SM_CLOCK),
    "memory_clock_mhz": number("ClockInfo", MEMORY_CLOCK),
    "performance_state": performance_state,
    "clock_event_reasons": clock_event_reasons,
    "compute_mode": lambda device: COMPUTE_MODES[device.get("ComputeMode")],
    "ecc_corrected_errors": number("TotalEccErrors", CORRECTED, VOLATILE),
    "ecc_uncorrected_errors": number("TotalEccErrors", UNCORRECTED, VOLATILE),
    "row_remap_pending": lambda device: bool(device.get("RemappedRows")[2]),
    "row_remap_failed": lambda device: bool(device.get("RemappedRows")[3]),
    "page_retirement_pending": lambda device: bool(device.get("RetiredPagesPendingStatus")),
    "pcie_generation": number("CurrPcieLinkGeneration"),
    "pcie_generation_max": number("MaxPcieLinkGeneration"),
    "pcie_width": number("CurrPcieLinkWidth"),
    "pcie_width_max": number("MaxPcieLinkWidth"),
    "pcie_sent_bytes_per_second": lambda device: device.get("PcieThroughput", SENT) * KIB,
    "pcie_received_bytes_per_second": lambda device: device.get("PcieThroughput", RECEIVED) * KIB,
    "mig_enabled": lambda device: bool(device.get("MigMode")[0]),
    "profile": lambda device: device.get("Name").rpartition(" ")[2],
    "gpu_instance_id": number("GpuInstanceId"),
    "compute_instance_id": number("ComputeInstanceId"),
}
