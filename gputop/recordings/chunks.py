"""A file's text as chunks of UTF-8, however it was saved."""

import codecs
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from gputop.decoding import encoding_of
from gputop.recordings import Unreadable

CHUNK_BYTES = 1 << 18
GZIP_MAGIC, GZIP_WINDOW = b"\x1f\x8b", 31


def text_chunks(path: str) -> Iterator[bytes]:
    """Offsets in a recording count the bytes of these."""
    try:
        with open(path, "rb") as file:
            start, chunks = _peek(iter(lambda: file.read(CHUNK_BYTES), b""))
            if start.startswith(GZIP_MAGIC):
                start, chunks = _peek(_unzipped(chunks))
            encoding, _ = encoding_of(start)
            yield from chunks if encoding == "utf-8" else _transcoded(chunks, encoding)
    except OSError as error:
        raise Unreadable((error.strerror or str(error)).lower()) from None


def is_plain(path: str) -> bool:
    """Whether those offsets are the file's own."""
    with open(path, "rb") as file:
        start = file.read(4)
    return not start.startswith(GZIP_MAGIC) and encoding_of(start)[0] == "utf-8"


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = next(chunks, b"")
    return first, chain([first], chunks)


def _unzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """All that can be had. `gzip.open` would raise at a torn end, and lose what it had buffered."""
    member = zlib.decompressobj(GZIP_WINDOW)
    for data in chunks:
        text = b""
        while data or text:
            try:
                text = member.decompress(data, CHUNK_BYTES)
            except zlib.error:
                raise Unreadable("its gzip data is damaged") from None
            if text:
                yield text
            data = member.unused_data.lstrip(b"\0") if member.eof else member.unconsumed_tail
            if member.eof:
                member = zlib.decompressobj(GZIP_WINDOW)


def _transcoded(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    return (decoder.decode(chunk).encode() for chunk in chunks)
