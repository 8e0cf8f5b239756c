"""A snapshot from its JSON. Keys that it lacks are unknown, and keys that a later release added are passed over."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from datetime import datetime, timezone
from types import UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin

from gputop.base.text import clip
from gputop.formats import DEEPEST_NESTING, Unreadable, check_gpu_count
from gputop.model import SCHEMA, Snapshot

Converter = Callable[[Any], Any]

LARGEST_NUMBER = 2**64
YEARS = range(1970, 9000)
TOO_DEEP = f"a document in it is nested more than {DEEPEST_NESTING} deep"


class _WrongShape(Exception):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.keys: list[str] = []


def parse_document(data: bytes) -> dict[str, Any]:
    try:
        document, end = _DECODER.raw_decode(text := data.decode(errors="replace").lstrip())
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    except ValueError:
        raise Unreadable("its JSON is torn or broken") from None
    if '"schema"' in text[end:]:
        raise Unreadable("a line of it has several documents")
    return dict(document)


def snapshot_of(document: dict[str, Any]) -> Snapshot:
    schema = document.get("schema")
    if type(schema) is int and schema > SCHEMA:
        raise Unreadable(f"it has schema {clip(str(schema), 20)}, and needs a newer gputop than this one")
    if schema != SCHEMA or "gpus" not in document:
        raise Unreadable("its JSON is not a snapshot of gputop's")
    check_gpu_count(len(document["gpus"]) if isinstance(document["gpus"], list) else 0)
    try:
        snapshot: Snapshot = _SNAPSHOT(document)
    except _WrongShape as wrong:
        raise Unreadable(f"a snapshot in it is wrongly shaped: {'.'.join(wrong.keys)} {wrong.problem}") from None
    return snapshot


def _converter(kind: Any, least: float = 0) -> Converter:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        convert = _converter(parts[0], least)
        return lambda value: None if value is None else convert(value)
    if origin is Literal:
        return lambda value: value if value in parts else _refuse(f"one of {', '.join(parts)}")
    if origin is tuple:
        item = _converter(parts[0])
        return lambda value: tuple(map(item, value)) if type(value) is list else _refuse("a list")
    if origin is Mapping:
        return lambda value: {_text(k): _text(v) for k, v in value.items()} if type(value) is dict else _refuse("a map")
    if is_dataclass(kind):
        return _record(kind)
    if kind in (int, float):
        return lambda value: _number(value, kind, least)
    simple: dict[Any, Converter] = {str: _text, datetime: _time, bool: _truth}
    return simple[kind]


def _record(model: Any) -> Converter:
    converters = {f.name: _converter(f.type, -273 if f.name.endswith("celsius") else 0) for f in fields(model)}
    required = {f.name for f in fields(model) if f.default is MISSING and f.default_factory is MISSING}

    def convert(value: Any) -> Any:
        if type(value) is not dict:
            _refuse("an object")
        known = {}
        for key, item in value.items():
            if key not in converters:
                _check_nesting(item)
                continue
            try:
                known[key] = converters[key](item)
            except _WrongShape as wrong:
                wrong.keys.insert(0, key)
                raise
        if absent := required - known.keys():
            raise _WrongShape(f"lacks {min(absent)}")
        return model(**known)

    return convert


def _text(value: Any) -> str:
    if type(value) is not str:
        _refuse("text")
    return value if value.isascii() else value.encode(errors="replace").decode()


def _number(value: Any, kind: type, least: float) -> Any:
    if type(value) not in (int, float) or not least <= value < LARGEST_NUMBER:
        _refuse("a fit number")
    if kind is int and value % 1:
        _refuse("a whole number")
    return int(value) if kind is int else value


def _truth(value: Any) -> bool:
    return value if type(value) is bool else _refuse("true or false")


def _time(value: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(_text(value).replace("Z", "+00:00"))
    except ValueError:
        _refuse("a time")
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc) if moment.year in YEARS else _refuse("a fit time")


def _check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST_NESTING):
        level = [item for each in level if isinstance(each, (list, dict)) for item in _items(each)]
        if not level:
            return
    raise Unreadable(TOO_DEEP)


def _items(container: list[Any] | dict[str, Any]) -> Any:
    return container.values() if isinstance(container, dict) else container


def _finite(text: str) -> float | None:
    """NaN and Infinity are not JSON, though Python writes them."""
    return number if math.isfinite(number := float(text)) else None


def _refuse(expected: str) -> NoReturn:
    raise _WrongShape(f"is not {expected}")


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
_SNAPSHOT = _record(Snapshot)
