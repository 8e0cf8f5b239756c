"""A snapshot from its JSON. Keys that it lacks are unknown, and keys that a later release added are passed over."""

import json
import math
import re
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any

import msgspec

from gputop.base.secrets import masked
from gputop.base.text import clip
from gputop.formats import DEEPEST_NESTING, MOST_RECORDS, MOST_VALUES, Unreadable, check_gpu_count, check_parts
from gputop.model import SCHEMA, Snapshot

LARGEST_NUMBER = 2**64
LONGEST_COMMAND = 1 << 15
TIME_KEYS = {"time", "start_time", "since"}
YEARS = range(1970, 9000)
TOO_DEEP = f"a document in it is nested more than {DEEPEST_NESTING} deep"
WRONG_SHAPE = "a snapshot in it is wrongly shaped"
# JSON can spell half of a surrogate pair, which is no valid Unicode. Other escapes are matched only to be skipped.
ESCAPE = re.compile(r"\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.", re.IGNORECASE)


def parse_snapshot(data: bytes) -> tuple[Snapshot, dict[str, Any]]:
    """The snapshot, and the document as it was recorded."""
    check_parts(data, b",\\", MOST_VALUES)
    check_parts(data, b"[{", MOST_RECORDS)
    text = ESCAPE.sub(lambda escape: "?" if escape[1] else escape[0], data.decode(errors="replace").lstrip())
    document = _decode(text, _AS_RECORDED)
    _check(document)
    try:
        return msgspec.convert(_decode(text, _FOR_THE_MODEL), Snapshot, strict=False), document
    except msgspec.ValidationError as error:
        raise Unreadable(f"{WRONG_SHAPE}: {clip(str(error), 200)}") from None


def _decode(text: str, decoder: json.JSONDecoder) -> dict[str, Any]:
    try:
        document, end = decoder.raw_decode(text)
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    except ValueError:
        raise Unreadable("its JSON is torn or broken") from None
    if '"schema"' in text[end:]:
        raise Unreadable("a line of it has several documents")
    return dict(document)


def _check(document: dict[str, Any]) -> None:
    schema = document.get("schema")
    if type(schema) is int and schema > SCHEMA:
        raise Unreadable(f"it has schema {clip(str(schema), 20)}, and needs a newer gputop than this one")
    if schema != SCHEMA or "gpus" not in document:
        raise Unreadable("its JSON is not a snapshot of gputop's")
    check_gpu_count(len(document["gpus"]) if isinstance(document["gpus"], list) else 0)
    level: list[Any] = [document]
    for _ in range(DEEPEST_NESTING):
        inner = (each.values() if type(each) is dict else each for each in level)
        level = [item for items in inner for item in items if type(item) in (list, dict)]
        if not level:
            return
    raise Unreadable(TOO_DEEP)


def _for_the_model(record: dict[str, Any]) -> dict[str, Any]:
    """A time with no zone is taken for UTC. The keys of a later release are passed over, whatever they hold."""
    if type(command := record.get("command")) is str:
        record["command"] = _without_secrets(command[:LONGEST_COMMAND])
    for key in TIME_KEYS.intersection(record):
        record[key] = record[key] and _time(record[key])
    return record


@lru_cache(maxsize=1024)
def _without_secrets(command: str) -> str:
    """An older gputop knew fewer of them."""
    return masked([command])


def _time(text: Any) -> datetime | str:
    try:
        moment = datetime.fromisoformat(str(text).replace("Z", "+00:00"))
    except ValueError:
        return "no time"
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc) if moment.year in YEARS else "no fit time"


def _finite(text: str) -> float | None:
    """NaN and Infinity are not JSON, though Python writes them."""
    return number if math.isfinite(number := float(text)) else None


def _bounded(text: str) -> int | None:
    return number if abs(number := int(text)) < LARGEST_NUMBER else None


_AS_RECORDED = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
_FOR_THE_MODEL = json.JSONDecoder(
    parse_float=_finite, parse_constant=_finite, parse_int=_bounded, object_hook=_for_the_model
)
