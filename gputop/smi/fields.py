"""Each of nvidia-smi's fields once. Every format is drawn from this table, in its order."""

from collections.abc import Iterator
from typing import NamedTuple

from gputop.collect.nvml.rare_readers import clock_event, listed_name, never, part, plain, power_draw, thousandths
from gputop.collect.nvml.readers import READERS, Reader, clock_event_mask, field_value, watts
from gputop.smi.values import (
    ACTIVE,
    CELSIUS,
    COMPUTE_MODE,
    ENABLED,
    KILOBYTES_PER_SECOND,
    LANES,
    MEBIBYTES,
    MEGAHERTZ,
    PERCENT,
    TEXT,
    WATTS,
    YES,
    Notation,
    hexadecimal,
)


class SmiField(NamedTuple):
    """`reader` is None where no GPU need be asked. `csv` has the name and then its aliases, with spaces between.

    `path` is the place in XML, and `label` the name in `-q`. A field lacks those that nvidia-smi does not give it.
    """

    reader: Reader | None
    unit: Notation
    csv: str
    path: str = ""
    label: str = ""
    help: str = ""
    reading: str = ""
    """Its name in the model, if a snapshot has it too."""

    @property
    def names(self) -> list[str]:
        return self.csv.split()

    @property
    def key(self) -> str:
        return self.csv.partition(" ")[0] or self.path


def shared(reading: str, unit: Notation, csv: str, path: str = "", label: str = "") -> SmiField:
    """A field that the model declares. It is read, and described, as there."""
    return SmiField(READERS[reading], unit, csv, path, label, reading=reading)


class Branch(NamedTuple):
    """A part of the tree: its name in `-q`, where "" means none, and the word for it in `-d`."""

    label: str
    display: str = ""


BRANDS = (
    *("Unknown", "Quadro", "Tesla", "NVS", "GRID", "GeForce", "Titan", "NVIDIA Virtual Applications"),
    *("NVIDIA Virtual PC", "NVIDIA Virtual Compute Server", "NVIDIA RTX Virtual Workstation", "NVIDIA Cloud Gaming"),
    *("Quadro RTX", "NVIDIA RTX", "NVIDIA", "GeForce RTX", "Titan RTX"),
)
SHUTDOWN, SLOWDOWN, MEMORY_MOST, CHIP_MOST, TARGET = (
    f"TEMPERATURE_THRESHOLD_{name}" for name in ("SHUTDOWN", "SLOWDOWN", "MEM_MAX", "GPU_MAX", "ACOUSTIC_CURR")
)
SRAM = "MEMORY_LOCATION_SRAM"
LINK = "pci/pci_gpu_link_info"
POWER = "gpu_power_readings"

# The table reads best with a line for each field.
# ruff: noqa: E501
# fmt: off
BRANCHES = {
    "mig_mode": Branch("MIG Mode"),
    "accounting_mode": Branch("", "ACCOUNTING"),
    "accounting_mode_buffer_size": Branch("", "ACCOUNTING"),
    "driver_model": Branch("Driver Model"),
    "pci": Branch("PCI"),
    LINK: Branch("GPU Link Info"),
    f"{LINK}/pcie_gen": Branch("PCIe Generation"),
    f"{LINK}/link_widths": Branch("Link Width"),
    "performance_state": Branch("", "PERFORMANCE"),
    "clocks_event_reasons": Branch("Clocks Event Reasons", "PERFORMANCE"),
    "fb_memory_usage": Branch("FB Memory Usage", "MEMORY"),
    "bar1_memory_usage": Branch("BAR1 Memory Usage", "MEMORY"),
    "cc_protected_memory_usage": Branch("Conf Compute Protected Memory Usage", "MEMORY"),
    "compute_mode": Branch("", "COMPUTE"),
    "utilization": Branch("Utilization", "UTILIZATION"),
    "encoder_stats": Branch("Encoder Stats", "ENCODER_STATS"),
    "fbc_stats": Branch("FBC Stats", "FBC_STATS"),
    "ecc_mode": Branch("ECC Mode", "ECC"),
    "ecc_errors": Branch("ECC Errors", "ECC"),
    "ecc_errors/volatile": Branch("Volatile"),
    "ecc_errors/aggregate": Branch("Aggregate"),
    "retired_pages": Branch("Retired Pages", "PAGE_RETIREMENT"),
    "remapped_rows": Branch("Remapped Rows", "ROW_REMAPPER"),
    "temperature": Branch("Temperature", "TEMPERATURE"),
    POWER: Branch("GPU Power Readings", "POWER"),
    "clocks": Branch("Clocks", "CLOCK"),
    "applications_clocks": Branch("Applications Clocks", "CLOCK"),
    "default_applications_clocks": Branch("Default Applications Clocks", "CLOCK"),
    "max_clocks": Branch("Max Clocks", "CLOCK"),
    "processes": Branch("Processes", "PIDS"),
    "device_attributes": Branch("Device Attributes"),
    "device_attributes/shared": Branch("Shared"),
    "ecc_error_count": Branch("ECC Errors"),
    "ecc_error_count/volatile_count": Branch("Volatile"),
}


def _clock_events() -> Iterator[SmiField]:
    def names(name: str) -> str:
        return f"clocks_event_reasons.{name} clocks_throttle_reasons.{name}"

    yield SmiField(lambda gpu: gpu.get_either(("SupportedClocksEventReasons",), ("SupportedClocksThrottleReasons",)), hexadecimal(16), names("supported"), help="A mask of the reasons that this GPU can report.")
    yield SmiField(clock_event_mask, hexadecimal(16), names("active"), help="A mask of the reasons that hold the clocks down now.")
    for bit, name, label, cause in (
        (0x01, "gpu_idle", "Idle", "nothing runs"),
        (0x02, "applications_clocks_setting", "Applications Clocks Setting", "application clocks are set"),
        (0x04, "sw_power_cap", "SW Power Cap", "the board draws its power limit"),
        (0x08, "hw_slowdown", "HW Slowdown", "the hardware guards itself"),
        (0x40, "hw_thermal_slowdown", "    HW Thermal Slowdown", "the hardware guards itself against heat"),
        (0x80, "hw_power_brake_slowdown", "    HW Power Brake Slowdown", "the power supply asked for it"),
        (0x10, "sync_boost", "Sync Boost", "they follow a slower GPU's"),
        (0x20, "sw_thermal_slowdown", "SW Thermal Slowdown", "the chip or its memory is too hot"),
    ):
        yield SmiField(clock_event(bit), ACTIVE, names(name), f"clocks_event_reasons/clocks_event_reason_{name}", label, f"Whether the clocks are low because {cause}.")
    yield SmiField(clock_event(0x100), ACTIVE, "", "clocks_event_reasons/clocks_event_reason_display_clocks_setting", "Display Clock Setting")


def _memory() -> Iterator[SmiField]:
    for name in ("total", "reserved", "used", "free"):
        yield shared(f"memory_{name}_bytes", MEBIBYTES, f"memory.{name}", f"fb_memory_usage/{name}", name.title())
    for name in ("Total", "Used", "Free"):
        yield SmiField(part(f"bar1{name}", "BAR1MemoryInfo"), MEBIBYTES, "", f"bar1_memory_usage/{name.lower()}", name)


def _ecc_errors() -> Iterator[SmiField]:
    places = {"sram": SRAM, "dram": 2, "device_memory": 2, "register_file": 3, "l1_cache": 0, "l2_cache": 1, "texture_memory": 4, "cbu": 6, "total": None}
    for period, (counter, since) in enumerate((("volatile", "the driver was loaded"), ("aggregate", "the card was made"))):
        for place, location in places.items():
            for kind, (adjective, tag) in enumerate((("corrected", "correctable"), ("uncorrected", "uncorrectable"))):
                reader = plain("TotalEccErrors", kind, period) if location is None else plain("MemoryErrorCounter", kind, period, location)
                in_tree = (f"ecc_errors/{counter}/{place}_{tag}", f"{place.upper()} {tag.title()}") if place in ("sram", "dram") else ("", "")
                where = "all memory" if location is None else place.replace("_", " ")
                yield SmiField(reader, TEXT, f"ecc.errors.{adjective}.{counter}.{place}", *in_tree, f"ECC errors in {where}, {adjective}, since {since}.")


def _clocks() -> Iterator[SmiField]:
    domains = (("graphics", "gr", "graphics", "Graphics"), ("sm", "sm", "sm", "SM"), ("memory", "mem", "mem", "Memory"), ("video", "video", "video", "Video"))
    for question, group, branch, in_csv, in_tree, meaning in (
        ("ClockInfo", "current", "clocks", range(4), range(4), "now"),
        ("ApplicationsClock", "applications", "applications_clocks", (0, 2), (0, 2), "that applications are set to"),
        ("DefaultApplicationsClock", "default_applications", "default_applications_clocks", (0, 2), (0, 2), "that applications get by default"),
        ("MaxClockInfo", "max", "max_clocks", range(3), range(4), "at its highest"),
    ):
        for domain in in_tree:
            name, short, tag, label = domains[domain]
            names = dict.fromkeys([f"clocks.{group}.{name}", f"clocks.{short}" if group == "current" else f"clocks.{group}.{short}"])
            yield SmiField(plain(question, domain), MEGAHERTZ, " ".join(names) if domain in in_csv else "", f"{branch}/{tag}_clock", label, f"The {name} clock {meaning}.")


GPU_FIELDS = (
    SmiField(None, TEXT, "timestamp", help="The local time at which the row was read."),
    SmiField(None, TEXT, "driver_version", help="The version of NVIDIA's driver."),
    SmiField(None, TEXT, "count", help="How many GPUs the machine has."),
    SmiField(None, TEXT, "index", help="The GPU's number, which can change at a reboot."),
    shared("name", TEXT, "name gpu_name", "product_name", "Product Name"),
    SmiField(listed_name(BRANDS, "Brand"), TEXT, "", "product_brand", "Product Brand"),
    shared("architecture", TEXT, "", "product_architecture", "Product Architecture"),
    SmiField(plain("DisplayMode"), ENABLED, "display_mode", "display_mode", "Display Mode", "Whether a screen is plugged in."),
    SmiField(plain("DisplayMode"), YES, "display_attached", help="Whether a screen is plugged in."),
    SmiField(plain("DisplayActive"), ENABLED, "display_active", "display_active", "Display Active", "Whether memory is set up for a screen."),
    SmiField(plain("PersistenceMode"), ENABLED, "persistence_mode", "persistence_mode", "Persistence Mode", "Whether the driver stays loaded with no job."),
    shared("mig_enabled", ENABLED, "mig.mode.current", "mig_mode/current_mig", "Current"),
    SmiField(part(1, "MigMode"), ENABLED, "mig.mode.pending", "mig_mode/pending_mig", "Pending", "The MIG mode after the next reset."),
    SmiField(None, TEXT, "", "mig_devices"),
    SmiField(plain("AccountingMode"), ENABLED, "accounting.mode", "accounting_mode", "Accounting Mode", "Whether the driver keeps figures of ended processes."),
    SmiField(plain("AccountingBufferSize"), TEXT, "accounting.buffer_size", "accounting_mode_buffer_size", "Accounting Mode Buffer Size", "How many such processes it keeps."),
    SmiField(never, TEXT, "driver_model.current", "driver_model/current_dm", "Current", "Windows only."),
    SmiField(never, TEXT, "driver_model.pending", "driver_model/pending_dm", "Pending", "Windows only."),
    SmiField(plain("Serial"), TEXT, "serial gpu_serial", "serial", "Serial Number", "The number printed on the board."),
    shared("uuid", TEXT, "uuid gpu_uuid", "uuid", "GPU UUID"),
    SmiField(plain("MinorNumber"), TEXT, "", "minor_number", "Minor Number"),
    SmiField(plain("VbiosVersion"), TEXT, "vbios_version", "vbios_version", "VBIOS Version", "The version of the board's BIOS."),
    SmiField(plain("InforomImageVersion"), TEXT, "inforom.img inforom.image", help="The version of the board's data store."),
    SmiField(part("bus", "PciInfo"), hexadecimal(2), "pci.bus", "pci/pci_bus", "Bus", "The PCI bus."),
    SmiField(part("device", "PciInfo"), hexadecimal(2), "pci.device", "pci/pci_device", "Device", "The device on that bus."),
    SmiField(part("domain", "PciInfo"), hexadecimal(4), "pci.domain", "pci/pci_domain", "Domain", "The PCI domain."),
    SmiField(part("pciDeviceId", "PciInfo"), hexadecimal(8), "pci.device_id", "pci/pci_device_id", "Device Id", "The PCI ids of product and vendor."),
    shared("bus_id", TEXT, "pci.bus_id gpu_bus_id", "pci/pci_bus_id", "Bus Id"),
    SmiField(part("pciSubSystemId", "PciInfo"), hexadecimal(8), "pci.sub_device_id", "pci/pci_sub_system_id", "Sub System Id", "The PCI ids of the board and its maker."),
    shared("pcie_generation_max", TEXT, "pcie.link.gen.max", f"{LINK}/pcie_gen/max_link_gen", "Max"),
    shared("pcie_generation", TEXT, "pcie.link.gen.current", f"{LINK}/pcie_gen/current_link_gen", "Current"),
    shared("pcie_generation", TEXT, "pcie.link.gen.gpucurrent", f"{LINK}/pcie_gen/device_current_link_gen", "Device Current"),
    SmiField(plain("GpuMaxPcieLinkGeneration"), TEXT, "pcie.link.gen.gpumax", f"{LINK}/pcie_gen/max_device_link_gen", "Device Max", "The best PCIe generation of the card."),
    SmiField(never, TEXT, "pcie.link.gen.hostmax", f"{LINK}/pcie_gen/max_host_link_gen", "Host Max", "The best PCIe generation of the slot, which NVML does not give."),
    shared("pcie_width_max", LANES, "pcie.link.width.max", f"{LINK}/link_widths/max_link_width", "Max"),
    shared("pcie_width", LANES, "pcie.link.width.current", f"{LINK}/link_widths/current_link_width", "Current"),
    SmiField(plain("PcieReplayCounter"), TEXT, "", "pci/replay_counter", "Replays Since Reset"),
    shared("pcie_sent_bytes_per_second", KILOBYTES_PER_SECOND, "", "pci/tx_util", "Tx Throughput"),
    shared("pcie_received_bytes_per_second", KILOBYTES_PER_SECOND, "", "pci/rx_util", "Rx Throughput"),
    shared("fan_percent", PERCENT, "fan.speed", "fan_speed", "Fan Speed"),
    shared("performance_state", TEXT, "pstate", "performance_state", "Performance State"),
    *_clock_events(),
    *_memory(),
    *(SmiField(part(name, "ConfComputeProtectedMemoryUsage"), MEBIBYTES, f"protected_memory.{name}", f"cc_protected_memory_usage/{name}", name.title(), f"Memory for confidential computing: {name}.") for name in ("total", "used", "free")),
    shared("compute_mode", COMPUTE_MODE, "compute_mode", "compute_mode", "Compute Mode"),
    shared("compute_capability", TEXT, "compute_cap"),
    shared("utilization_percent", PERCENT, "utilization.gpu", "utilization/gpu_util", "Gpu"),
    shared("memory_bus_percent", PERCENT, "utilization.memory", "utilization/memory_util", "Memory"),
    shared("encoder_percent", PERCENT, "utilization.encoder", "utilization/encoder_util", "Encoder"),
    shared("decoder_percent", PERCENT, "utilization.decoder", "utilization/decoder_util", "Decoder"),
    SmiField(part(0, "JpgUtilization"), PERCENT, "utilization.jpeg", "utilization/jpeg_util", "JPEG", "Share of time in which the JPEG decoder worked."),
    SmiField(part(0, "OfaUtilization"), PERCENT, "utilization.ofa", "utilization/ofa_util", "OFA", "Share of time in which the optical flow unit worked."),
    SmiField(part(0, "EncoderStats"), TEXT, "encoder.stats.sessionCount", "encoder_stats/session_count", "Active Sessions", "How many videos are being encoded."),
    SmiField(part(1, "EncoderStats"), TEXT, "encoder.stats.averageFps", "encoder_stats/average_fps", "Average FPS", "Their mean frames a second."),
    SmiField(part(2, "EncoderStats"), TEXT, "encoder.stats.averageLatency", "encoder_stats/average_latency", "Average Latency", "Their mean delay in microseconds."),
    SmiField(part("sessionsCount", "FBCStats"), TEXT, "", "fbc_stats/session_count", "Active Sessions"),
    SmiField(part("averageFPS", "FBCStats"), TEXT, "", "fbc_stats/average_fps", "Average FPS"),
    SmiField(part("averageLatency", "FBCStats"), TEXT, "", "fbc_stats/average_latency", "Average Latency"),
    SmiField(part(0, "EccMode"), ENABLED, "ecc.mode.current", "ecc_mode/current_ecc", "Current", "Whether memory errors are checked for."),
    SmiField(part(1, "EccMode"), ENABLED, "ecc.mode.pending", "ecc_mode/pending_ecc", "Pending", "The ECC mode after the next reboot."),
    *_ecc_errors(),
    SmiField(lambda gpu: len(gpu.get("RetiredPages", 0)), TEXT, "retired_pages.single_bit_ecc.count retired_pages.sbe", "retired_pages/multiple_single_bit_retirement/retired_count", "Single Bit ECC", "Pages set aside after repeated small errors."),
    SmiField(lambda gpu: len(gpu.get("RetiredPages", 1)), TEXT, "retired_pages.double_bit.count retired_pages.dbe", "retired_pages/double_bit_retirement/retired_count", "Double Bit ECC", "Pages set aside after an error that ECC could not mend."),
    shared("page_retirement_pending", YES, "retired_pages.pending", "retired_pages/pending_blacklist", "Pending Page Blacklist"),
    shared("page_retirement_pending", YES, "", "retired_pages/pending_retirement"),
    SmiField(part(0, "RemappedRows"), TEXT, "remapped_rows.correctable", "remapped_rows/remapped_row_corr", "Correctable Error", "Rows set aside after errors that ECC mended."),
    SmiField(part(1, "RemappedRows"), TEXT, "remapped_rows.uncorrectable", "remapped_rows/remapped_row_unc", "Uncorrectable Error", "Rows set aside after errors that it could not mend."),
    shared("row_remap_pending", YES, "remapped_rows.pending", "remapped_rows/remapped_row_pending", "Pending"),
    shared("row_remap_failed", YES, "remapped_rows.failure", "remapped_rows/remapped_row_failure", "Remapping Failure Occurred"),
    shared("temperature_celsius", CELSIUS, "temperature.gpu", "temperature/gpu_temp", "GPU Current Temp"),
    SmiField(plain("MarginTemperature"), CELSIUS, "temperature.gpu.tlimit", "temperature/gpu_temp_tlimit", "GPU T.Limit Temp", "Degrees left before the chip is slowed down."),
    SmiField(plain("TemperatureThreshold", SHUTDOWN), CELSIUS, "", "temperature/gpu_temp_max_threshold", "GPU Shutdown Temp"),
    SmiField(plain("TemperatureThreshold", SLOWDOWN), CELSIUS, "", "temperature/gpu_temp_slow_threshold", "GPU Slowdown Temp"),
    SmiField(plain("TemperatureThreshold", CHIP_MOST), CELSIUS, "", "temperature/gpu_temp_max_gpu_threshold", "GPU Max Operating Temp"),
    SmiField(plain("TemperatureThreshold", TARGET), CELSIUS, "", "temperature/gpu_target_temperature", "GPU Target Temperature"),
    SmiField(field_value("MEMORY_TEMP"), CELSIUS, "temperature.memory", "temperature/memory_temp", "Memory Current Temp", "The memory's temperature in degrees Celsius."),
    SmiField(plain("TemperatureThreshold", MEMORY_MOST), CELSIUS, "", "temperature/gpu_temp_max_mem_threshold", "Memory Max Operating Temp"),
    SmiField(plain("PowerManagementMode"), ENABLED, "power.management", help="Whether the board's power can be read and limited."),
    shared("performance_state", TEXT, "", f"{POWER}/power_state"),
    shared("power_watts", WATTS, "power.draw", f"{POWER}/power_draw", "Power Draw"),
    SmiField(power_draw(averaged=True), WATTS, "power.draw.average", f"{POWER}/average_power_draw", "Average Power Draw", "What it drew over the last second."),
    SmiField(power_draw(averaged=False), WATTS, "power.draw.instant", f"{POWER}/instant_power_draw", "Instantaneous Power Draw", "What it drew at the last moment."),
    shared("power_limit_watts", WATTS, "enforced.power.limit", f"{POWER}/current_power_limit", "Current Power Limit"),
    SmiField(watts("PowerManagementLimit"), WATTS, "power.limit", f"{POWER}/requested_power_limit", "Requested Power Limit", "The power limit that was set."),
    SmiField(watts("PowerManagementDefaultLimit"), WATTS, "power.default_limit", f"{POWER}/default_power_limit", "Default Power Limit", "The power limit after a reboot."),
    SmiField(thousandths(part(0, "PowerManagementLimitConstraints")), WATTS, "power.min_limit", f"{POWER}/min_power_limit", "Min Power Limit", "The lowest power limit that can be set."),
    SmiField(thousandths(part(1, "PowerManagementLimitConstraints")), WATTS, "power.max_limit", f"{POWER}/max_power_limit", "Max Power Limit", "The highest power limit that can be set."),
    *_clocks(),
    SmiField(None, TEXT, "", "processes"),
)

MIG_FIELDS = (
    SmiField(None, TEXT, "", "index", "Index"),
    shared("uuid", TEXT, "uuid"),
    shared("profile", TEXT, "profile"),
    shared("gpu_instance_id", TEXT, "", "gpu_instance_id", "GPU Instance ID"),
    shared("compute_instance_id", TEXT, "", "compute_instance_id", "Compute Instance ID"),
    *(
        SmiField(part(attribute, "Attributes"), TEXT, "", f"device_attributes/shared/{tag}_count", f"{label} count")
        for attribute, tag, label in (
            ("multiprocessorCount", "multiprocessor", "Multiprocessor"),
            ("sharedCopyEngineCount", "copy_engine", "Copy Engine"),
            ("sharedEncoderCount", "encoder", "Encoder"),
            ("sharedDecoderCount", "decoder", "Decoder"),
            ("sharedOfaCount", "ofa", "OFA"),
            ("sharedJpegCount", "jpg", "JPG"),
        )
    ),
    SmiField(plain("MemoryErrorCounter", "MEMORY_ERROR_TYPE_UNCORRECTED", "VOLATILE_ECC", SRAM), TEXT, "", "ecc_error_count/volatile_count/sram_uncorrectable", "SRAM Uncorrectable"),
    *_memory(),
)

PROCESS_FIELDS = (
    SmiField(None, TEXT, "", "gpu_instance_id", "GPU instance ID"),
    SmiField(None, TEXT, "", "compute_instance_id", "Compute instance ID"),
    SmiField(None, TEXT, "pid", "pid", "Process ID", "The process's id."),
    SmiField(None, TEXT, "", "type", "    Type"),
    SmiField(None, TEXT, "process_name name", "process_name", "    Name", "Its program, as it was started."),
    SmiField(None, MEBIBYTES, "used_gpu_memory used_memory", "used_memory", "    Used GPU Memory", "What it holds on this GPU."),
)
# fmt: on

BY_NAME = {name: field for field in GPU_FIELDS for name in (field.key, *field.names)}
# What --query-compute-apps knows of a process's GPU, by the name that it has there.
OF_ITS_GPU = {name: BY_NAME[name] for name in ("timestamp", "gpu_name", "gpu_bus_id", "gpu_serial", "gpu_uuid")}
