"""A snapshot as one JSON document."""

import json

from gputop.model import Snapshot


def json_text(snapshot: Snapshot, *, indented: bool = False) -> str:
    """In ASCII, so that it is the same in every locale and holds nothing that a terminal would obey."""
    document = snapshot.to_dict()
    text = json.dumps(document, indent=2) if indented else json.dumps(document, separators=(",", ":"))
    return text.replace("\x7f", "\\u007f")
