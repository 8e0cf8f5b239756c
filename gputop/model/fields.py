"""Each reading once: what people call it, its unit, and what it means."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gputop.base.units import MIB, mebibytes


class Unit(NamedTuple):
    """Prometheus has base units: `suffix` gives way to `base_suffix`, and a value is multiplied by 10 ** `exponent`."""

    show: Callable[[Any], str]
    kind: type = str
    suffix: str = ""
    base_suffix: str = ""
    exponent: int = 0

    def to_base(self, value: float) -> float:
        return round(value * 10.0**self.exponent, 6)

    def from_base(self, value: float) -> Any:
        ours = round(value / 10.0**self.exponent, 3)
        return self.kind(ours if self.kind is float else round(ours))


class Field(NamedTuple):
    name: str
    label: str
    unit: Unit
    help: str

    @property
    def metric(self) -> str | None:
        """The end of its metric's name. Text has none."""
        return None if self.unit.kind is str else self.name.removesuffix(self.unit.suffix) + self.unit.base_suffix


TEXT = Unit(str)
WORDS = Unit(lambda words: ", ".join(map(str, words)) or "none")
SWITCH = Unit(lambda on: "on" if on else "off", bool)
ANSWER = Unit(lambda yes: "yes" if yes else "no", bool)
COUNT = Unit("{:,}".format, int)
PERCENT = Unit("{:.0f} %".format, float, "_percent", "_ratio", -2)
BYTES = Unit(mebibytes, int)
RATE = Unit(lambda size: f"{size / MIB:,.1f} MiB/s", int)
CELSIUS = Unit("{:.0f} °C".format, float)
WATTS = Unit("{:.0f} W".format, float)
MEGAHERTZ = Unit("{} MHz".format, int, "_mhz", "_hertz", 6)

# fmt: off
GPU_FIELDS = (
    Field("name", "Name", TEXT, "The product's name."),
    Field("uuid", "UUID", TEXT, "Names this card for good, unlike its index."),
    Field("bus_id", "Bus id", TEXT, "Its PCI address."),
    Field("compute_capability", "Compute capability", TEXT, "The chip's generation: 7.0 is Volta."),
    Field("architecture", "Architecture", TEXT, "The name of the chip's generation."),
    Field("compute_mode", "Compute mode", TEXT, "default (shared), exclusive-process or prohibited."),
    Field("mig_enabled", "MIG", SWITCH, "Whether the card is cut into MIG devices."),
    Field("utilization_percent", "Utilization", PERCENT, "Share of time in which any kernel ran."),
    Field("memory_bus_percent", "Memory bus", PERCENT, "Share of time in which memory was read or written."),
    Field("encoder_percent", "Video encoder", PERCENT, "Share of time in which the video encoder worked."),
    Field("decoder_percent", "Video decoder", PERCENT, "Share of time in which the video decoder worked."),
    Field("memory_total_bytes", "Memory total", BYTES, "All memory: used, free and reserved."),
    Field("memory_used_bytes", "Memory used", BYTES, "Memory in use, less the driver's reserve."),
    Field("memory_free_bytes", "Memory free", BYTES, "What a new job could have."),
    Field("memory_reserved_bytes", "Memory reserved", BYTES, "What the driver keeps for itself."),
    Field("memory_unattributed_bytes", "Unattributed", BYTES, "Used memory that no listed process holds."),
    Field("temperature_celsius", "Temperature", CELSIUS, "The chip's temperature."),
    Field("fan_percent", "Fan", PERCENT, "The fan's speed, which can pass its nominal top."),
    Field("power_watts", "Power", WATTS, "What the board draws."),
    Field("power_limit_watts", "Power limit", WATTS, "The draw at which the clocks are lowered."),
    Field("performance_state", "Performance state", TEXT, "From P0, the fastest, to P15."),
    Field("sm_clock_mhz", "SM clock", MEGAHERTZ, "The clock of the compute units."),
    Field("sm_clock_max_mhz", "SM clock, top", MEGAHERTZ, "The highest clock of the compute units."),
    Field("memory_clock_mhz", "Memory clock", MEGAHERTZ, "The clock of the memory."),
    Field("clock_event_reasons", "Clocks held by", WORDS, "Why the clocks are below their top."),
    Field("ecc_corrected_errors", "ECC corrected", COUNT, "Memory errors mended since the driver was loaded."),
    Field("ecc_uncorrected_errors", "ECC uncorrected", COUNT, "Memory errors not mended since the driver was loaded."),
    Field("row_remap_pending", "Row remap pending", ANSWER, "A faulty row of memory is set aside at the next reset."),
    Field("row_remap_failed", "Row remap failed", ANSWER, "A faulty row of memory could not be set aside."),
    Field("page_retirement_pending", "Retirement pending", ANSWER, "A faulty page is set aside at the next reset."),
    Field("xids", "Xid events", WORDS, "The driver's fault codes of the last hour, since gputop started."),
    Field("pcie_generation", "PCIe generation", COUNT, "The link's generation now; an idle card lowers it."),
    Field("pcie_generation_max", "PCIe generation, top", COUNT, "The best generation of card and slot."),
    Field("pcie_width", "PCIe lanes", COUNT, "The link's lanes now."),
    Field("pcie_width_max", "PCIe lanes, top", COUNT, "The most lanes of card and slot."),
)
PROCESS_FIELDS = (
    Field("gpu_memory_bytes", "GPU memory", BYTES, "Memory that the process holds on this GPU."),
    Field("sm_percent", "SM", PERCENT, "Share of time in which its kernels ran."),
    Field("cpu_percent", "CPU", PERCENT, "CPU time over the last interval, where one core is the whole."),
    Field("host_memory_bytes", "Host memory", BYTES, "Its resident memory on the host."),
)
TRAFFIC_FIELDS = (
    Field("pcie_sent_bytes_per_second", "PCIe sent", RATE, "From the GPU, measured over 20 ms."),
    Field("pcie_received_bytes_per_second", "PCIe received", RATE, "To the GPU, measured over 20 ms."),
    Field("nvlink_sent_bytes_per_second", "NVLink sent", RATE, "Data sent over all links."),
    Field("nvlink_received_bytes_per_second", "NVLink received", RATE, "Data received over all links."),
)
# fmt: on
