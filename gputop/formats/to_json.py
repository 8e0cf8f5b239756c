"""A snapshot as one JSON document."""

import json
import re
from collections.abc import Mapping
from typing import Any

from gputop.model import Snapshot

LONE_SURROGATE = re.compile(r"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]")


def json_text(snapshot: Snapshot, *, indented: bool = False, as_recorded: Mapping[str, Any] | None = None) -> str:
    """In ASCII, so that it is the same in every locale and holds nothing that a terminal would obey."""
    document = as_recorded or snapshot.to_dict()
    text = json.dumps(document, indent=2) if indented else json.dumps(document, separators=(",", ":"))
    if as_recorded and LONE_SURROGATE.search(text):  # which is no valid Unicode, and which the model has mended
        return json_text(snapshot, indented=indented)
    return text.replace("\x7f", "\\u007f")
