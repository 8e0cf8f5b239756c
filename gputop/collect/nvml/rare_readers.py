"""Ways to read what nvidia-smi shows and a snapshot does not."""

from collections.abc import Sequence
from typing import Any, NoReturn

from gputop.collect.nvml.driver import NOT_SUPPORTED, Unavailable
from gputop.collect.nvml.readers import READERS, Device, Reader, clock_event_mask, field_value

WORD_BITS, CPU_WORDS, NODE_WORDS = 64, 32, 4


def plain(*question: Any) -> Reader:
    return lambda device: device.get(*question)


def part(which: int | str, *question: Any) -> Reader:
    """An item or an attribute of the answer."""
    if isinstance(which, str):
        return lambda device: getattr(device.get(*question), which)
    return lambda device: device.get(*question)[which]


def listed_name(names: Sequence[str], *question: Any) -> Reader:
    return lambda device: dict(enumerate(names)).get(device.get(*question), "Unknown")


def thousandths(reader: Reader) -> Reader:
    return lambda device: reader(device) / 1000


def clock_event(bit: int) -> Reader:
    return lambda device: bool(clock_event_mask(device) & bit)


def power_draw(*, averaged: bool) -> Reader:
    """Older drivers have one figure, which is a mean from Ampere on, but for the A100."""

    def read(device: Device) -> Any:
        try:
            return field_value("POWER_AVERAGE" if averaged else "POWER_INSTANT")(device) / 1000
        except Unavailable:
            if (tuple(device.get("CudaComputeCapability")) > (8, 0)) != averaged:
                raise
        return READERS["power_watts"](device)

    return read


def never(device: Device) -> NoReturn:
    """For what NVML does not offer on Linux."""
    raise Unavailable(NOT_SUPPORTED)


def cpu_affinity(device: Device) -> str:
    return _ranges(device.get("CpuAffinity", CPU_WORDS))


def numa_affinity(device: Device) -> str:
    return _ranges(device.get("MemoryAffinity", NODE_WORDS, 0))


def _ranges(words: Sequence[int]) -> str:
    """A set of bits as '0-19,40-59'."""
    bits = {n * WORD_BITS + bit for n, word in enumerate(words) for bit in range(WORD_BITS) if word >> bit & 1}
    if not bits:
        raise Unavailable(NOT_SUPPORTED)
    starts, ends = (sorted(bit for bit in bits if bit + step not in bits) for step in (-1, 1))
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))
