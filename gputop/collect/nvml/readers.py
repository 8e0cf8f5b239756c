"""How each reading of a GPU or MIG device is had from NVML, under its name in the model."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gputop.base.units import KIB
from gputop.collect.nvml.driver import BINDING_ERROR, NOT_SUPPORTED, OLD_DRIVER, Driver, Unavailable, text_of

PCI_DEVICES = "/sys/bus/pci/devices"
VALUE_TYPES = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
# These go by number, since a driver can be newer than the binding.
ARCHITECTURES = {
    2: "Kepler", 3: "Maxwell", 4: "Pascal", 5: "Volta", 6: "Turing", 7: "Ampere", 8: "Ada Lovelace", 9: "Hopper",
    10: "Blackwell", 13: "Rubin",
}  # fmt: skip
RECOVERY_ACTIONS = {
    0: "none", 1: "reset", 2: "reboot", 3: "drain-p2p", 4: "drain-and-reset", 5: "recover-imex",
    6: "reset", 7: "reboot",
}  # fmt: skip
RECOVERY_ACTION_FIELD = 230
COMPUTE_MODES = {0: "default", 1: "exclusive-thread", 2: "prohibited", 3: "exclusive-process"}
CLOCK_EVENTS = {
    0x001: "idle", 0x002: "application-clocks", 0x004: "power-cap", 0x008: "hardware-slowdown", 0x010: "sync-boost",
    0x020: "software-thermal", 0x040: "hardware-thermal", 0x080: "power-brake", 0x100: "display-clock",
    0x200: "board-limit", 0x400: "reliability",
}  # fmt: skip


class Device:
    """A GPU or MIG device during one round. Answers are kept, so the driver hears each question once."""

    def __init__(self, driver: Driver, handle: Any) -> None:
        self.driver = driver
        self.handle = handle
        self._answers: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def at(cls, driver: Driver, index: int) -> "Device":
        return cls(driver, driver.call("DeviceGetHandleByIndex", index))

    def get(self, *question: Any) -> Any:
        """`get("ClockInfo", "CLOCK_SM")` is `nvmlDeviceGetClockInfo(handle, NVML_CLOCK_SM)`."""
        if question not in self._answers:
            function, *arguments = question
            numbers = [self.driver.constant(each) if isinstance(each, str) else each for each in arguments]
            self._answers[question] = self.driver.call(f"DeviceGet{function}", self.handle, *numbers)
        return self._answers[question]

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


def plain(*question: Any) -> Reader:
    return lambda device: device.get(*question)


def either(new: Reader, old: Reader) -> Reader:
    """Falls back on the old reader. NVML deprecates functions whose successors many drivers in use still lack."""

    def read(device: Device) -> Any:
        try:
            return device.attempt(new)
        except Unavailable as failure:
            if failure.reason not in (OLD_DRIVER, NOT_SUPPORTED, BINDING_ERROR):
                raise
        return old(device)

    return read


def number(*question: Any) -> Reader:
    return lambda device: int(device.get(*question))


def watts(*question: Any) -> Reader:
    return lambda device: device.get(*question) / 1000


def memory(part: str) -> Reader:
    # The first version counts the driver's reserve as used, so an idle card would not read 0.
    sizes = either(plain("MemoryInfo", "Memory_v2"), plain("MemoryInfo"))

    def read(device: Device) -> int:
        answer = sizes(device)
        if not answer.total:
            raise Unavailable(NOT_SUPPORTED)  # unified memory
        if (size := getattr(answer, part, None)) is None:
            raise Unavailable(OLD_DRIVER)
        return int(size)

    return read


def numbered(reader: Reader, names: Mapping[int, str]) -> Reader:
    def read(device: Device) -> str:
        if (name := names.get(reader(device))) is None:
            raise Unavailable(NOT_SUPPORTED)
        return name

    return read


def field_value(field: str | int, scope: int = 0) -> Reader:
    """Makes a reader of the field `NVML_FI_DEV_<field>`, or of a field by its number."""

    def read(device: Device) -> Any:
        field_id = field if isinstance(field, int) else device.driver.constant(f"FI_DEV_{field}")
        [answer] = device.get("FieldValues", ((field_id, scope),))
        if answer.nvmlReturn:
            raise device.driver.failure(answer.nvmlReturn)
        return getattr(answer.value, VALUE_TYPES[answer.valueType])

    return read


def recovery_action(device: Device) -> str:
    """Reads what the driver asks for after a fault. An action that gputop does not know keeps its number."""
    action = field_value(RECOVERY_ACTION_FIELD)(device)
    return RECOVERY_ACTIONS.get(action, f"action-{action}")


raw_temperature = either(plain("TemperatureV", "TEMPERATURE_GPU"), plain("Temperature", "TEMPERATURE_GPU"))


def temperature(device: Device) -> int:
    """Reads the chip's temperature. The newer call is signed, so the mark for "no value" arrives as a likely -1."""
    degrees = int(raw_temperature(device))
    return 2**32 - 1 if degrees == -1 else degrees


def performance_state(device: Device) -> str:
    if (state := device.get("PerformanceState")) == device.driver.constant("PSTATE_UNKNOWN"):
        raise Unavailable(NOT_SUPPORTED)
    return f"P{state:d}"


def pci_folder(bus_id: str) -> str:
    """The folder of a PCI device in sysfs. NVML gives the domain eight digits, and the kernel four."""
    return f"{PCI_DEVICES}/{bus_id[-len('0000:00:00.0') :].lower()}"


def slot_width(device: Device) -> int:
    """Reads the lanes of the port above the card. The driver's top width can be the card's own in a narrower slot."""
    try:
        with open(f"{pci_folder(READERS['bus_id'](device))}/../max_link_width", "rb") as file:
            return int(file.read())
    except (OSError, ValueError):
        raise Unavailable(NOT_SUPPORTED) from None


clock_event_mask = either(number("CurrentClocksEventReasons"), number("CurrentClocksThrottleReasons"))


def clock_event_reasons(device: Device) -> tuple[str, ...]:
    mask = clock_event_mask(device)
    bits = (1 << shift for shift in range(mask.bit_length()))
    return tuple(CLOCK_EVENTS.get(bit, hex(bit)) for bit in bits if mask & bit)


READERS: dict[str, Reader] = {
    "uuid": lambda device: str(device.get("UUID")),
    "name": lambda device: str(device.get("Name")),
    "bus_id": lambda device: text_of(device.get("PciInfo").busId),
    "compute_capability": lambda device: "{:d}.{:d}".format(*device.get("CudaComputeCapability")),
    "architecture": numbered(number("Architecture"), ARCHITECTURES),
    "utilization_percent": lambda device: int(device.get("UtilizationRates").gpu),
    "memory_bus_percent": lambda device: int(device.get("UtilizationRates").memory),
    "encoder_percent": lambda device: int(device.get("EncoderUtilization")[0]),
    "decoder_percent": lambda device: int(device.get("DecoderUtilization")[0]),
    "temperature_celsius": temperature,
    "power_watts": watts("PowerUsage"),
    "power_limit_watts": watts("EnforcedPowerLimit"),
    "energy_joules": lambda device: device.get("TotalEnergyConsumption") / 1000,
    "fan_percent": number("FanSpeed"),
    "memory_total_bytes": memory("total"),
    "memory_used_bytes": memory("used"),
    "memory_free_bytes": memory("free"),
    "memory_reserved_bytes": memory("reserved"),
    "sm_clock_mhz": number("ClockInfo", "CLOCK_SM"),
    "sm_clock_max_mhz": number("MaxClockInfo", "CLOCK_SM"),
    "memory_clock_mhz": number("ClockInfo", "CLOCK_MEM"),
    "performance_state": performance_state,
    "clock_event_reasons": clock_event_reasons,
    "compute_mode": numbered(number("ComputeMode"), COMPUTE_MODES),
    "ecc_corrected_errors": number("TotalEccErrors", "MEMORY_ERROR_TYPE_CORRECTED", "VOLATILE_ECC"),
    "ecc_uncorrected_errors": number("TotalEccErrors", "MEMORY_ERROR_TYPE_UNCORRECTED", "VOLATILE_ECC"),
    "row_remap_pending": lambda device: bool(device.get("RemappedRows")[2]),
    "row_remap_failed": lambda device: bool(device.get("RemappedRows")[3]),
    "page_retirement_pending": lambda device: bool(device.get("RetiredPagesPendingStatus")),
    "recovery_action": recovery_action,
    "pcie_generation": number("CurrPcieLinkGeneration"),
    "pcie_generation_max": number("MaxPcieLinkGeneration"),
    "pcie_width": number("CurrPcieLinkWidth"),
    "pcie_width_max": number("MaxPcieLinkWidth"),
    "pcie_slot_width": slot_width,
    "pcie_sent_bytes_per_second": lambda device: device.get("PcieThroughput", "PCIE_UTIL_TX_BYTES") * KIB,
    "pcie_received_bytes_per_second": lambda device: device.get("PcieThroughput", "PCIE_UTIL_RX_BYTES") * KIB,
    "mig_enabled": lambda device: bool(device.get("MigMode")[0]),
    "profile": lambda device: device.get("Name").rpartition(" ")[2],
    "gpu_instance_id": number("GpuInstanceId"),
    "compute_instance_id": number("ComputeInstanceId"),
}
