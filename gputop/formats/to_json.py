"""Snapshots and other records as JSON."""

import json

from gputop.model.snapshot import as_json


def json_text(record: object, *, indented: bool = False) -> str:
    """In ASCII, so that it is the same in every locale and holds nothing that a terminal would obey."""
    indent, separators = (2, None) if indented else (None, (",", ":"))
    text = json.dumps(record, default=as_json, indent=indent, separators=separators, check_circular=False)
    return text.replace("\x7f", "\\u007f")
