"""Narrows a JSON schema to what providers can enforce. Validation still uses the whole of it."""

from __future__ import annotations

from collections.abc import Iterator

from longthread.messages import Json
from longthread.wire.schemas import described

_ENFORCEABLE = {"type", "description", "enum", "const", "required", "$ref"}
# The keywords that hold subschemas: one, several by name, or a list.
_ONE = ("items", "additionalProperties")
_NAMED = ("properties", "$defs")
_LISTED = ("anyOf", "allOf")


def enforceable(schema: Json) -> Json:
    """Objects are closed, and other constraints move into the descriptions."""
    result: Json = {}
    moved: Json = {}
    for key, value in schema.items():
        if key in _NAMED:
            result[key] = {name: enforceable(sub) for name, sub in value.items()}
        elif key in _LISTED or key == "oneOf":
            result["anyOf" if key == "oneOf" else key] = list(map(enforceable, value))
        elif key in _ONE or key in _ENFORCEABLE:
            result[key] = enforceable(value) if key in _ONE and isinstance(value, dict) else value
        elif key != "discriminator":
            moved[key] = value
    if "$ref" in result:  # which may have no siblings
        return {key: result[key] for key in ("$ref", "$defs") if key in result}
    if "properties" in result:
        result.setdefault("additionalProperties", False)
    return described(result, moved)


def is_strict(schema: Json) -> bool:
    """Whether OpenAI's strict mode takes it: all is typed, closed and required."""
    if schema.get("type") == "object":
        optional = schema.get("properties", {}).keys() - schema.get("required", ())
        if optional or schema.get("additionalProperties") is not False:
            return False
    if schema.get("type") == "array" and "items" not in schema:
        return False
    typed = bool(schema.keys() & {"type", "$ref", "anyOf"})
    return typed and all(map(is_strict, _subschemas(schema)))


def _subschemas(schema: Json) -> Iterator[Json]:
    yield from (schema[key] for key in _ONE if isinstance(schema.get(key), dict))
    yield from (sub for key in _NAMED for sub in schema.get(key, {}).values())
    yield from (sub for key in _LISTED for sub in schema.get(key, ()))
