"""Text files as editors and shells save them."""

import codecs


def encoding_of(start: bytes) -> tuple[str, int]:
    """The codec, and the length of the byte-order mark. PowerShell's `>` writes UTF-16."""
    marks = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    for mark, name in marks.items():
        if start.startswith(mark):
            return name, len(mark)
    # Without a mark, UTF-16 shows in the zero byte of each ASCII letter.
    zeros = [byte == 0 for byte in start[:2]]
    return "utf-16-le" if zeros == [False, True] else "utf-16-be" if zeros == [True, False] else "utf-8", 0
