"""The JSON Schema of a snapshot, drawn from the model. `python -m gputop.schema` prints the shipped file."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from gputop.model import SCHEMA, Gpu, Process, Snapshot
from gputop.model.fields import GPU_FIELDS, PROCESS_FIELDS

SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
DESCRIBED = {Gpu: GPU_FIELDS, Process: PROCESS_FIELDS}


def json_schema() -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    snapshot = _record(Snapshot, definitions)
    snapshot["properties"]["schema"] = {"const": SCHEMA}
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "gputop snapshot"}
    return header | snapshot | {"$defs": definitions}


def _record(model: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    """Other keys are allowed, since a later release may add some."""
    properties = {field.name: _schema(field.type, definitions) for field in fields(model)}
    for field in DESCRIBED.get(model, ()):
        properties[field.name]["description"] = field.help
    return {"description": model.__doc__, "type": "object", "required": list(properties), "properties": properties}


def _schema(kind: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if all(part in SCALARS for part in parts):
            return {"type": [SCALARS[part] for part in parts]}
        return {"anyOf": [_schema(part, definitions) for part in parts]}
    if origin is Literal:
        return {"enum": list(parts)}
    if origin is tuple:
        return {"type": "array", "items": _schema(parts[0], definitions)}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": _schema(parts[1], definitions)}
    if isinstance(kind, type) and is_dataclass(kind):
        definitions[kind.__name__] = _record(kind, definitions)
        return {"$ref": f"#/$defs/{kind.__name__}"}
    return {"type": "string", "format": "date-time"} if kind is datetime else {"type": SCALARS[kind]}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
