"""How a reading is declared. Its row on a page, its help, its metric, its JSON and its schema all follow from that."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

from msgspec import Struct, StructMeta
from msgspec.structs import force_setattr, replace

from gputop.base.units import MIB, duration_text, energy_text, mebibytes

IMPOSSIBLE = "impossible-reading"

Pace = Literal["fixed", "slow", "costly", "each"]
"""How often the driver is asked: once, seldom because it seldom changes, seldom because it costs, or each interval."""


class Unit(Struct, frozen=True):
    """How a reading is shown, and the `bounds` outside which it cannot be true.

    Prometheus has base units: `suffix` gives way to `base_suffix`, and a value is multiplied by 10 ** `exponent`.
    """

    show: Callable[[Any], str]
    kind: type = str
    bounds: tuple[float, float] | None = None
    suffix: str = ""
    base_suffix: str = ""
    exponent: int = 0

    def to_base(self, value: float) -> float:
        return round(value * 10.0**self.exponent, 6)

    def from_base(self, value: float) -> Any:
        ours = round(value / 10.0**self.exponent, 3)
        return self.kind(ours if self.kind is float else round(ours))


TEXT = Unit(str)
WORDS = Unit(lambda words: ", ".join(map(str, words)) or "none")
SWITCH = Unit(lambda on: "on" if on else "off", bool)
ANSWER = Unit(lambda yes: "yes" if yes else "no", bool)
COUNT = Unit("{:,}".format, int, (0, 2**53))
LINK_SIZE = replace(COUNT, bounds=(0, 64))
NUMBER = Unit("{:,.4g}".format, float, (0, 1e9))
PERCENT = Unit("{:.0f} %".format, float, (0, 100), "_percent", "_ratio", -2)
FAN_PERCENT = replace(PERCENT, bounds=(0, 300))
CORE_PERCENT = replace(PERCENT, bounds=(0, 1e8))
BYTES = Unit(mebibytes, int, (0, 2**50))
RATE = Unit(lambda size: f"{size / MIB:,.1f} MiB/s", int, (0, 4e12))
SECONDS = Unit(duration_text, float, (0, 1e10))
CELSIUS = Unit("{:.0f} °C".format, float, (-60, 200))
WATTS = Unit("{:.0f} W".format, float, (0, 10_000))
JOULES = Unit(energy_text, float, (0, 1e14))
MEGAHERTZ = Unit("{} MHz".format, int, (0, 50_000), "_mhz", "_hertz", 6)


class Field(Struct, frozen=True):
    """The declaration of one reading."""

    name: str
    label: str
    unit: Unit
    help: str
    pace: Pace
    is_counter: bool

    @property
    def metric(self) -> str | None:
        """The end of its metric's name, or None for a reading that is text."""
        if self.unit.kind is str:
            return None
        name = self.name.removesuffix(self.unit.suffix) + self.unit.base_suffix
        return f"{name}_total" if self.is_counter else name


def reading(label: str, unit: Unit, help: str, pace: Pace = "each", *, counter: bool = False) -> Any:
    """Declares an attribute of a `Readings` class. It is None where unknown, and so in older recordings."""
    return Field("", label, unit, help, pace, counter)


class _ReadingsMeta(StructMeta):
    """Takes the `reading(...)` declarations out of a class's body, since a Struct's fields carry no metadata."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any) -> Any:
        fields = {key: replace(value, name=key) for key, value in body.items() if isinstance(value, Field)}
        bounds = [(key, *field.unit.bounds) for key, field in fields.items() if field.unit.bounds]
        body = body | dict.fromkeys(fields) | {"_fields": fields, "_bounds": bounds}
        return super().__new__(cls, name, bases, body, **options)


class Readings(Struct, metaclass=_ReadingsMeta, frozen=True):
    """A Struct in which an impossible number becomes None, whatever its source. Drivers do send 4,294,967,295 %."""

    _fields: ClassVar[dict[str, Field]]
    _bounds: ClassVar[list[tuple[str, float, float]]]

    def __post_init__(self) -> None:
        for name, least, most in self._bounds:
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                self._refuse(name)

    def _refuse(self, name: str) -> None:
        force_setattr(self, name, None)
        if (reasons := getattr(self, "unavailable", None)) is not None:
            force_setattr(self, "unavailable", {**reasons, name: IMPOSSIBLE})


def declared(model: type) -> dict[str, Field]:
    """Returns the readings of a class, by name and in order."""
    return model._fields if issubclass(model, Readings) else {}
