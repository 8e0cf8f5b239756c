"""Finds the documents in a stream that may have anything between them."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gputop.formats import LARGEST_DOCUMENT, Unreadable

JSON_START, XML_START, XML_END = b'{"schema"', b"<nvidia_smi_log", b"</nvidia_smi_log>"
HARMLESS = re.compile(rb"\s*(?:<\?xml[^>]*>\s*)?(?:<!DOCTYPE[^>\[]*>\s*)?(?:<!--[^>]*-->\s*)?[\[\],]?\s*")
MOST_LINES = 500_000
TOO_LARGE = f"a document or line in it is larger than {LARGEST_DOCUMENT >> 20} MiB or {MOST_LINES:,} lines"


class Frame(NamedTuple):
    """What may be one document, or else a stray line."""

    offset: int
    data: bytes
    is_stray: bool = False


def frames(chunks: Iterable[bytes], first_offset: int = 0) -> Iterator[Frame]:
    """Each as soon as its last line has come, since the stream may be live."""
    begun: list[bytes] = []
    start, closing = 0, b""
    for offset, piece in _pieces(chunks, first_offset):
        opens = piece.startswith((JSON_START, XML_START)) or (piece.startswith(b"{") and closing != XML_END)
        if begun and (opens or len(begun) > MOST_LINES):
            yield Frame(start, b"".join(begun))  # torn
            begun = []
        elif len(begun) > 1 and piece.lstrip().startswith(b'"schema"') and begun[-1].rstrip().endswith(b"{"):
            torn, brace, rest = b"".join(begun).rpartition(b"{")  # an indented one begins within a torn line
            yield Frame(start, torn)
            start, begun = start + len(torn), [brace + rest]
        if not begun:
            start, text = offset, piece.lstrip()
            closing = XML_END if text.startswith(XML_START) else piece[: len(piece) - len(text)] + b"}"
            if not text.startswith((b"{", XML_START)):
                if not HARMLESS.fullmatch(piece):
                    yield Frame(offset, piece, is_stray=True)
                continue
        begun.append(piece)
        if offset + len(piece) - start > LARGEST_DOCUMENT:
            raise Unreadable(TOO_LARGE)
        if _ends_document(piece, closing, is_first=len(begun) == 1):
            yield Frame(start, b"".join(begun))
            begun, closing = [], b""
    if begun:
        yield Frame(start, b"".join(begun))


def _ends_document(piece: bytes, closing: bytes, *, is_first: bool) -> bool:
    if closing == XML_END:
        return XML_END in piece
    is_one_line = is_first and piece[-8:].rstrip().endswith(b"}")
    return is_one_line or piece.startswith(closing)


def _pieces(chunks: Iterable[bytes], offset: int) -> Iterator[tuple[int, bytes]]:
    """Lines, cut again where a document starts within one: after a torn document, or a prompt with no newline."""
    blank_lines = 0
    for line in _lines(chunks):
        blank_lines = blank_lines + 1 if line.isspace() else 0
        if blank_lines > MOST_LINES:
            raise Unreadable(TOO_LARGE)
        cuts = [len(codecs.BOM_UTF8) if line.startswith(codecs.BOM_UTF8) else 0]
        for marker in (JSON_START, XML_START):
            position = cuts[0]
            while (position := line.find(marker, position + 1)) > 0:
                cuts.append(position)
        cuts.sort()
        for start, end in zip(cuts, [*cuts[1:], len(line)], strict=True):
            yield offset + start, line[start:end]
        offset += len(line)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    begun: list[bytes] = []
    for chunk in chunks:
        start = 0
        while end := chunk.find(b"\n", start) + 1:
            yield b"".join([*begun, chunk[start:end]])
            begun, start = [], end
        begun.append(chunk[start:])
        if len(begun) % 16 == 0 and sum(map(len, begun)) > LARGEST_DOCUMENT:
            raise Unreadable(TOO_LARGE)
    if any(begun):
        yield b"".join(begun)
