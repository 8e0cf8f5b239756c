"""How nvidia-smi writes a value, and a value that could not be had."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from gputop.base.text import printable
from gputop.base.units import KIB, MIB
from gputop.collect.nvml import driver

NOT_AVAILABLE = "N/A"
ERRORS = {
    "no-permission": "Insufficient Permissions",
    "timeout": "Timeout",
    "invalid-argument": "Invalid Argument",
    "insufficient-power": "Insufficient External Power",
    driver.GPU_LOST: "GPU is lost",
    driver.RESET_REQUIRED: "GPU requires reset",
    **dict.fromkeys((driver.NOT_SUPPORTED, driver.OLD_DRIVER, driver.NOT_FOUND, driver.BINDING_ERROR), NOT_AVAILABLE),
}


class Missing(NamedTuple):
    reason: str = driver.NOT_SUPPORTED

    @property
    def text(self) -> str:
        return ERRORS.get(self.reason, "Unknown Error")


class Notation(NamedTuple):
    """CSV has the `symbol`. `-q` and XML have it too, unless they have a `suffix` of their own."""

    number: Callable[[Any], str]
    symbol: str = ""
    suffix: str | None = None

    def in_csv(self, value: Any, *, with_symbol: bool) -> str:
        if isinstance(value, Missing):
            return f"[{value.text}]"
        cell = self.number(value).replace(",", "?")
        return f"{cell} {self.symbol}" if self.symbol and with_symbol else cell

    def in_tree(self, value: Any) -> str:
        if isinstance(value, Missing):
            return value.text
        return self.number(value) + (f" {self.symbol}".rstrip() if self.suffix is None else self.suffix)


def mebibytes(size: int) -> int:
    return -(-size // MIB)


def _watts(watts: float) -> str:
    """nvidia-smi rounds from single precision, so 60.015 W is 60.01."""
    return f"{struct.unpack('f', struct.pack('f', watts))[0]:.2f}"


def _either(no: str, yes: str) -> Notation:
    return Notation(lambda value: yes if value else no)


def hexadecimal(digits: int) -> Notation:
    return Notation(lambda value: f"0x{value:0{digits}X}")


TEXT = Notation(lambda value: printable(str(value)))
MEBIBYTES = Notation(lambda size: str(mebibytes(size)), "MiB")
PERCENT = Notation(str, "%")
MEGAHERTZ = Notation(str, "MHz")
WATTS = Notation(_watts, "W")
CELSIUS = Notation(str, suffix=" C")
LANES = Notation(str, suffix="x")
KILOBYTES_PER_SECOND = Notation(lambda rate: str(rate // KIB), "KB/s")
ENABLED = _either("Disabled", "Enabled")
ACTIVE = _either("Not Active", "Active")
YES = _either("No", "Yes")
COMPUTE_MODE = Notation(lambda mode: str(mode).replace("-", "_").title())
