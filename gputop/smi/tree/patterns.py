"""The groups of lines that recur in the outline, or that depend on the card."""

from collections.abc import Iterator

from gputop.collect.nvml import rare_lists
from gputop.collect.nvml import rare_readers as rare
from gputop.collect.nvml.driver import NOT_SUPPORTED, OLD_DRIVER, Unavailable
from gputop.collect.nvml.rare_readers import plain, thousandths
from gputop.collect.nvml.readers import Device, Reader, field_value
from gputop.smi import tenants
from gputop.smi.session import Values
from gputop.smi.tree.parts import Part, branch, each, field, item, leaf, new, old, on_request, only_if
from gputop.smi.values import (
    CELSIUS,
    FINE_PERCENT,
    LONG_ID,
    MEBIBYTES,
    MILLISECONDS,
    NUMBER,
    Missing,
    Notation,
)

# These read best with a line for each part.
# ruff: noqa: E501
# fmt: off
WATTS_PER_SECOND = Notation("{:.2f}".format, "W/s", bounds=(0, 1e6))
CLOCK_DOMAINS = {"graphics": ("graphics_clock", "Graphics"), "sm": ("sm_clock", "SM"), "memory": ("mem_clock", "Memory"), "video": ("video_clock", "Video")}
SHUTDOWN_MARGIN = field_value("TEMPERATURE_SHUTDOWN_TLIMIT")


def modes(tag: str, label: str, short: str, name: str) -> Part:
    return branch(tag, label, field(f"current_{short}", "Current", f"{name}.current"), field(f"pending_{short}", "Pending", f"{name}.pending"))


def in_a_rack(tag: str, label: str, name: str) -> Part:
    """Outside a rack the driver makes these up. nvidia-smi passes them on only in a query."""
    as_queried = field(tag, label, f"platform.{name}")

    def read(device: Device) -> object:
        if not (as_queried.reader and rare.platform("chassis")(device)):
            raise Unavailable(NOT_SUPPORTED)
        return as_queried.reader(device)

    return leaf(tag, label, read, as_queried.unit)


def _has_reserve(values: Values) -> bool:
    """Scripts for drivers without it count the lines that lead to `Free`."""
    return bool(values["memory.reserved"] != Missing(OLD_DRIVER))


def memory(label: str) -> Part:
    total, reserved, used, free = (field(name, name.title(), f"memory.{name}") for name in ("total", "reserved", "used", "free"))
    return branch("fb_memory_usage", label, total, only_if(_has_reserve, reserved), used, free)


def bar1(label: str) -> Part:
    sizes = (Part("leaf", name, name.title(), f"bar1.{name}", tenants.BAR1[f"bar1.{name}"], MEBIBYTES) for name in ("total", "used", "free"))
    return branch("bar1_memory_usage", label, *sizes)


def samples(label: str, kind: str, unit: Notation, scale: int = 1) -> Part:
    assert unit.bounds
    most = unit.bounds[1] * scale

    def figure(name: str) -> Reader:
        return rare_lists.sample_figure(name, kind, most)

    scaled = unit._replace(number=lambda value: unit.number(value / scale), bounds=None) if scale > 1 else unit
    return new(on_request(branch("", f"{label} Samples",
        leaf("", "Duration", figure("seconds"), Notation("{:.2f}".format, "sec")),
        leaf("", "Number of Samples", figure("count"), NUMBER),
        leaf("", "Max", figure("max"), scaled),
        leaf("", "Min", figure("min"), scaled),
        leaf("", "Avg", figure("mean"), scaled),
    )))


def ecc_counts(period: str) -> Iterator[Part]:
    sram = f"ecc.errors.uncorrected.{period}.sram"

    def has_only_the_sum(values: Values) -> bool:
        return isinstance(values[f"{sram}.parity"], Missing) and not isinstance(values[sram], Missing)

    yield field("sram_correctable", "SRAM Correctable", f"ecc.errors.corrected.{period}.sram")
    yield old(field("sram_uncorrectable", "SRAM Uncorrectable", sram))
    yield new(only_if(has_only_the_sum, field("sram_uncorrectable", "SRAM Uncorrectable", sram)))
    yield new(field("sram_uncorrectable_parity", "SRAM Uncorrectable Parity", f"{sram}.parity"))
    yield new(field("sram_uncorrectable_secded", "SRAM Uncorrectable SEC-DED", f"{sram}.secded"))
    yield field("dram_correctable", "DRAM Correctable", f"ecc.errors.corrected.{period}.dram")
    yield field("dram_uncorrectable", "DRAM Uncorrectable", f"ecc.errors.uncorrected.{period}.dram")


def retired(tag: str, label: str, count: str, cause: int) -> Part:
    addresses = each("retired_pagelist", "", rare_lists.retired_pages(cause), item("retired_page_address", "", "address", LONG_ID))
    return branch(tag, "", field("retired_count", label, count), new(addresses))


def _has_margins(values: Values) -> bool:
    """Newer cards give each limit as a distance from T.Limit, and older ones as a temperature."""
    return not isinstance(values.get(SHUTDOWN_MARGIN, Missing()), Missing)


def heat_limit(tag: str, label: str, name: str, margin: Reader) -> Iterator[Part]:
    threshold = plain("TemperatureThreshold", f"TEMPERATURE_THRESHOLD_{name}")
    yield only_if(lambda values: not _has_margins(values), leaf(f"gpu_temp_{tag}_threshold", f"{label} Temp", threshold, CELSIUS))
    yield new(only_if(_has_margins, leaf(f"gpu_temp_{tag}_tlimit_threshold", f"{label} T.Limit Temp", margin, CELSIUS)))


def power(prefix: str) -> Iterator[Part]:
    yield field("average_power_draw", "Average Power Draw", f"{prefix}power.draw.average")
    yield field("instant_power_draw", "Instantaneous Power Draw", f"{prefix}power.draw.instant")
    yield field("current_power_limit", "Current Power Limit", f"{prefix}enforced.power.limit")
    yield field("requested_power_limit", "Requested Power Limit", f"{prefix}power.limit")
    for name in ("default", "min", "max"):
        yield field(f"{name}_power_limit", f"{name.title()} Power Limit", f"{prefix}power.{name}_limit")


def smoothing(tag: str, label: str, name: str, unit: Notation) -> Part:
    return leaf(f"power_smoothing_{tag}", label, rare.smoothing(name), unit)


def smoothing_profile(tag: str, prefix: str) -> Iterator[Part]:
    yield smoothing(f"{tag}_percent_tmp_floor", "% TMP Floor", f"{prefix}_PERCENT_TMP_FLOOR", FINE_PERCENT)
    for way in ("up", "down"):
        rate = thousandths(rare.smoothing(f"{prefix}_RAMP_{way.upper()}_RATE"))
        yield leaf(f"power_smoothing_{tag}_ramp_{way}_rate", f"Ramp {way.title()} Rate", rate, WATTS_PER_SECOND)
    yield smoothing(f"{tag}_ramp_down_hysteresis", "Ramp Down Hysteresis", f"{prefix}_RAMP_DOWN_HYST_VAL", MILLISECONDS._replace(bounds=NUMBER.bounds))


def clocks(group: str, *domains: str) -> Iterator[Part]:
    return (field(*CLOCK_DOMAINS[domain], f"clocks.{group}.{domain}") for domain in domains)
# fmt: on
