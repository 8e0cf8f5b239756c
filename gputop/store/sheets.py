"""A sheet: what each job of one host used within one hour, as one writer saw it.

Its file is gzipped JSON, and after that its `details`. A use or an entry finds its own there by its `number`.
Format 1 has neither, and keeps them inline.
"""

import zlib
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from gputop.base.units import MIB
from gputop.store.amounts import Amounts, Minute
from gputop.store.details import details_of
from gputop.store.folder import GZIP_WINDOW, Store

LONGEST_GAP_SECONDS = 300
LARGEST_SHEET = 256 * MIB
NOTHING = Raw(b"null")


class Use(Struct, array_like=True, gc=False, eq=False):
    """One job on one GPU, for an unbroken time. Its minutes are decoded only when that time must be cut.

    `is_arrival` says that the snapshot before showed the GPU without the job.
    """

    gpu: int
    start: float
    end: float
    amounts: Amounts
    peak_bytes: int | None
    last_free_bytes: int | None
    total_bytes: int | None
    inline_minutes: Raw = NOTHING
    number: int | None = None
    is_arrival: bool = False

    def minutes(self, details: bytes) -> list[Minute]:
        if self.number is None:
            return _MINUTES.decode(self.inline_minutes)
        return [_MINUTE.decode(each) for each in details_of(self.number, details)]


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
    inline_notes: Raw = NOTHING
    number: int | None = None

    def notes(self, details: bytes) -> dict[str, Note]:
        """By the id of a finding or a verdict."""
        return _NOTES.decode(self.inline_notes if self.number is None else details_of(self.number, details)[0])


class Sheet(Struct, omit_defaults=True):
    """`marks` are the times at which a finding began. The checksum shows damage with no need to unpack the details."""

    host: str
    start: float
    end: float
    interval: float
    uuids: dict[int, str]
    marks: list[float]
    entries: list[Entry]
    details: bytes = b""
    details_checksum: int | None = None


_SHEET = msgspec.json.Decoder(Sheet)
_MINUTE = msgspec.json.Decoder(Minute)
_MINUTES = msgspec.json.Decoder(list[Minute])
_NOTES = msgspec.json.Decoder(dict[str, Note])


def packed(sheet: Sheet) -> bytes:
    packer = zlib.compressobj(level=3, wbits=GZIP_WINDOW)
    head = msgspec.structs.replace(sheet, details=b"", details_checksum=zlib.crc32(sheet.details))
    return packer.compress(msgspec.json.encode(head)) + packer.flush() + sheet.details


def read_sheet(store: Store, path: str) -> Sheet | None:
    try:
        with open(path, "rb") as file:
            unzip = zlib.decompressobj(GZIP_WINDOW)
            text = unzip.decompress(file.read(), LARGEST_SHEET)
        sheet = _SHEET.decode(text)
        sheet.details = unzip.unused_data
        if unzip.eof and sheet.details_checksum in (None, zlib.crc32(sheet.details)):
            return sheet
    except OSError as error:
        store.damaged(path, f"is passed over: {error.strerror}")
    except (zlib.error, msgspec.DecodeError, RecursionError):
        pass
    store.damaged(path)
    return None
