"""The snapshots of a recording, and an account of what was not one."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any, NamedTuple

from gputop.model import Snapshot
from gputop.recordings import LARGEST_DOCUMENT, Unreadable, from_json
from gputop.recordings.chunks import text_chunks
from gputop.recordings.frames import XML_START, Frame, frames
from gputop.text import counted

# How gputop's own lines begin and end. It tells their time and host for a hundredth of the cost of parsing them.
HEADING = re.compile(rb'\{"schema": ?1, ?"time": ?"([^"]{20,40})", ?"host": ?"([^"\\]{0,255})"')
ENDING = b"]}"
MOST_SKIPPED_IN_A_ROW = 100_000
LAST_FEW = 4


class Recorded(NamedTuple):
    """`document` is the JSON that the snapshot came from. One from XML has none, and has no findings yet."""

    snapshot: Snapshot
    document: dict[str, Any] | None


def parse_frame(data: bytes, host: str, now: datetime) -> Recorded:
    """`host` and `now` are for XML, which names no host, and may lack a time."""
    if data.lstrip().startswith(XML_START):
        from gputop.recordings import from_xml

        return Recorded(from_xml.snapshot_of(data, host, now), None)
    document = from_json.parse_document(data)
    return Recorded(from_json.snapshot_of(document), document)


def heading_of(frame: Frame) -> re.Match[bytes] | None:
    """Its time and host, if it looks like a whole line of gputop's."""
    return HEADING.match(frame.data) if frame.data[-8:].rstrip().endswith(ENDING) else None


class Recording:
    """A file is read as a stream, and never held whole."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = os.fsencode(path).decode(errors="replace")
        self._host = os.path.basename(self.name).removesuffix(".gz").removesuffix(".xml")
        self._saved_at = datetime.now(timezone.utc)
        with suppress(OSError, ValueError, OverflowError):
            self._saved_at = datetime.fromtimestamp(os.stat(path).st_mtime, timezone.utc)
        self._skipped_parts = self._skipped_bytes = 0
        self._in_a_row = self._bytes_in_a_row = 0
        self._cause: str | None = None
        self._stray = b""
        self._cut_short: str | None = None

    @property
    def why_empty(self) -> str:
        if cause := self._cut_short or self._cause:
            return cause
        if b"\0" in self._stray or "\ufffd" in self._stray.decode(errors="replace") or not self._is_text():
            return "it is binary, and no recording"
        if self._stray.count(b"[", 0, 100) == 100:
            return from_json.TOO_DEEP
        return "it is neither gputop's JSON nor nvidia-smi's XML" if self._stray else "it is empty"

    @property
    def losses(self) -> str | None:
        """What was passed over so far."""
        size = (
            f"{counted(self._skipped_parts, 'line or document', 'lines or documents')} ({self._skipped_bytes:,} bytes)"
        )
        cause = f", since {self._cause}" if self._cause else ", which held no snapshot"
        notes = [f"skipped {size}{cause}"] if self._skipped_parts else []
        notes += [f"skipped the rest, since {self._cut_short}"] if self._cut_short else []
        return f"{self.name}: {'; '.join(notes)}" if notes else None

    def frames(self) -> Iterator[Frame]:
        """Those that may be documents. For each, call `parse`, or `trust` it."""
        try:
            for frame in frames(text_chunks(self.path)):
                if self._in_a_row > MOST_SKIPPED_IN_A_ROW or self._bytes_in_a_row > 2 * LARGEST_DOCUMENT:
                    raise Unreadable(self._cause or "it goes on and on with no snapshot")
                if frame.is_stray and b"<!ENTITY" in frame.data:
                    raise Unreadable("its XML declares entities, which nvidia-smi never does")
                if frame.is_stray:
                    self._stray = self._stray or frame.data[:1000]
                    self._skip(frame)
                else:
                    yield frame
        except Unreadable as error:
            self._cut_short = str(error)

    def parse(self, frame: Frame) -> Recorded | None:
        try:
            recorded = parse_frame(frame.data, self._host, self._saved_at)
        except Unreadable as error:
            self._cause = self._cause or str(error)
            self._skip(frame)
            return None
        self.trust()
        return recorded

    def trust(self) -> None:
        self._in_a_row = self._bytes_in_a_row = 0

    def everything(self) -> Iterator[Recorded]:
        return filter(None, map(self.parse, self.frames()))

    def last_of_each_host(self) -> list[Recorded]:
        """Only the end is parsed, as far as the lines are gputop's own."""
        tails: dict[str, deque[Frame | Recorded]] = {}
        for frame in self.frames():
            heading = heading_of(frame)
            if heading and (host := heading[2].decode(errors="replace")) in tails:
                self.trust()
                tails[host].append(frame)
            elif recorded := self.parse(frame):
                tails.setdefault(recorded.snapshot.host, deque(maxlen=LAST_FEW)).append(recorded)
        parsed = (
            (each if isinstance(each, Recorded) else self.parse(each) for each in reversed(tail))
            for tail in tails.values()
        )
        return [last for candidates in parsed if (last := next(filter(None, candidates), None))]

    def _skip(self, frame: Frame) -> None:
        self._skipped_parts, self._in_a_row = self._skipped_parts + 1, self._in_a_row + 1
        self._skipped_bytes += len(frame.data)
        self._bytes_in_a_row += len(frame.data)

    def _is_text(self) -> bool:
        """Bytes that begin with a zero pass for UTF-16, and then come out as letters of no script in particular."""
        return not self._stray or any(byte < 0x80 for byte in self._stray.rstrip())
