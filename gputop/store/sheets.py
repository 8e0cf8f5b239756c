"""A sheet: what each job of one host used within one hour, as one writer saw it. It is gzipped JSON."""

import zlib
from collections.abc import Iterable
from operator import add
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from gputop.base.units import MIB
from gputop.store.folder import Store
from gputop.store.readings import GZIP_WINDOW

LONGEST_GAP_SECONDS = 300
LARGEST_SHEET = 256 * MIB


class Amounts(NamedTuple):
    """Seconds, but for the joules. `split` is `held` with a shared GPU divided among its jobs.

    `busy` and `idle` cover only the `measured` part of `held`, and `joules` only the `metered` part.
    """

    held: float = 0
    split: float = 0
    measured: float = 0
    busy: float = 0
    idle: float = 0
    metered: float = 0
    joules: float = 0

    def plus(self, other: "Amounts") -> "Amounts":
        return Amounts._make(map(add, self, other))

    def times(self, factor: float) -> "Amounts":
        return Amounts(*[amount * factor for amount in self])


def total(parts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*parts, strict=True)))


class Minute(NamedTuple):
    """`start` and `end` count from the start of its use."""

    start: float
    end: float
    peak_mib: int | None
    amounts: Amounts


class Use(Struct, array_like=True, gc=False):
    """One job on one GPU, for an unbroken time. Its minutes are decoded only when that time must be cut."""

    gpu: int
    start: float
    end: float
    amounts: Amounts
    peak_bytes: int | None
    last_free_bytes: int | None
    total_bytes: int | None
    raw_minutes: Raw

    @property
    def minutes(self) -> list[Minute]:
        return _MINUTES.decode(self.raw_minutes)


class Note(NamedTuple):
    """The words of a finding or a verdict, as they last were."""

    summary: str
    fix: str | None


class Entry(Struct, array_like=True, gc=False):
    """One job. `members` are its pids with their start times, the lowest rank first."""

    members: list[tuple[int, float | None]]
    launcher_pid: int | None
    user: str | None
    uid: int | None
    name: str | None
    command: str | None
    uses: list[Use]
    findings: list[str]
    verdict_seconds: dict[str, float]
    raw_notes: Raw

    @property
    def notes(self) -> dict[str, Note]:
        """By the id of a finding or a verdict."""
        return _NOTES.decode(self.raw_notes)


class Sheet(Struct):
    """`marks` are the times at which a finding began."""

    host: str
    start: float
    end: float
    interval: float
    uuids: dict[int, str]
    marks: list[float]
    entries: list[Entry]


_SHEET = msgspec.json.Decoder(Sheet)
_MINUTES = msgspec.json.Decoder(list[Minute])
_NOTES = msgspec.json.Decoder(dict[str, Note])


def packed(sheet: Sheet) -> bytes:
    packer = zlib.compressobj(level=3, wbits=GZIP_WINDOW)
    return packer.compress(msgspec.json.encode(sheet)) + packer.flush()


def read_sheet(store: Store, path: str) -> Sheet | None:
    try:
        with open(path, "rb") as file:
            unzip = zlib.decompressobj(GZIP_WINDOW)
            text = unzip.decompress(file.read(), LARGEST_SHEET)
        if unzip.eof:
            return _SHEET.decode(text)
    except OSError as error:
        store.damaged(path, f"is passed over: {error.strerror}")
    except (zlib.error, msgspec.DecodeError, RecursionError):
        pass
    store.damaged(path)
    return None
