"""Adapts a tool's JSON schema to what a provider takes. The tool still checks the whole of it."""

from __future__ import annotations

from typing import Any

from longthread.encoding import to_json
from longthread.messages import Json

_COMBINERS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINERS, "not", "enum", "const", "$ref")
_NAMED = ("properties", "$defs", "definitions")
_OPENAPI = {
    "type", "description", "nullable", "enum", "default", "properties", "required", "items",
    "anyOf", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern",
}  # fmt: skip
_SAY_NOTHING = {"$schema", "$id", "$defs", "definitions", "$comment", "title", "discriminator"}
# References that each use the next several times would otherwise grow a schema without bound.
_MOST_INLINED = 1_000


def as_object(schema: Json) -> Json:
    """One object at the top, as OpenAI and Anthropic demand, and `items` for every array."""
    flat: Json = _with_items(_flattened(schema, schema, ()))
    return {"type": "object", "properties": {}} | flat | {"type": "object"}


def as_openapi(schema: Json) -> Json:
    """The subset that Gemini takes. What it cannot express is said in the descriptions."""
    return _OpenApi(schema).convert(as_object(schema), ())


def described(schema: Json, facts: Json) -> Json:
    """The schema, with constraints that cannot be sent written into its description."""
    if not facts:
        return schema
    text = ", ".join(f"{key}: {to_json(value).decode()}" for key, value in facts.items())
    return schema | {"description": f"{schema.get('description', '')} ({text})".strip()}


def _flattened(schema: Any, root: Json, within: tuple[str, ...]) -> Json:
    """An object that has the properties of all its alternatives, and requires what all require."""
    if not isinstance(schema, dict) or schema.get("$ref") in within:
        return {}
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    if reference := schema.get("$ref"):
        flat = _both(_flattened(_target(root, reference), root, (*within, reference)), flat)
    for part in schema.get("allOf", ()):
        flat = _both(flat, _flattened(part, root, within))
    facts = {key: schema[key] for key in ("not", "enum", "const") if key in schema}
    for combiner in filter(schema.get, ("anyOf", "oneOf")):
        options = [_flattened(option, root, within) for option in schema[combiner]]
        flat = _both(_either(options), flat)
        facts[combiner] = list(map(_outline, options))
    return described(flat, facts)


def _both(first: Json, second: Json) -> Json:
    merged = first | second
    if "properties" in merged:
        merged["properties"] = first.get("properties", {}) | second.get("properties", {})
    if "required" in merged:
        merged["required"] = [*dict.fromkeys(_required(first) + _required(second))]
    return merged


def _either(options: list[Json]) -> Json:
    kinds: dict[str, list[Any]] = {}
    for option in options:
        for name, kind in option.get("properties", {}).items():
            if kind not in kinds.setdefault(name, []):
                kinds[name].append(kind)
    properties = {name: k[0] if len(k) == 1 else {"anyOf": k} for name, k in kinds.items()}
    always = [n for n in _required(options[0]) if all(n in _required(option) for option in options)]
    return {"properties": properties} | ({"required": always} if always else {})


def _outline(option: Json) -> Json:
    """What tells one alternative from the others."""
    named = option.get("properties", {}).items()
    fixed = {n: s["const"] for n, s in named if isinstance(s, dict) and "const" in s}
    return fixed | {key: option[key] for key in ("description", "required") if key in option}


def _with_items(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_with_items, schema))
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    for key, value in schema.items():
        if key in _NAMED and isinstance(value, dict):
            result[key] = {name: _with_items(sub) for name, sub in value.items()}
        elif key in (*_COMBINERS, "items", "prefixItems", "additionalProperties"):
            result[key] = _with_items(value)
    if "array" in _types(schema):
        result.setdefault("items", {})
    return result


def _required(schema: Json) -> list[str]:
    """Old schemas have `"required": true` on a property itself."""
    names = schema.get("required")
    return names if isinstance(names, list) else []


def _types(schema: Json) -> list[str]:
    kind = schema.get("type", [])
    return kind if isinstance(kind, list) else [kind]


def _target(root: Any, reference: str) -> Any:
    """What a reference within the schema points to; any value, if it points elsewhere."""
    for step in reference.split("/")[1:] if reference.startswith("#") else [""]:
        name = step.replace("~1", "/").replace("~0", "~")
        root = root.get(name, {}) if isinstance(root, dict) else {}
    return root


class _OpenApi:
    def __init__(self, root: Json) -> None:
        self._root, self._inlined = root, 0

    def convert(self, schema: Any, within: tuple[str, ...]) -> Json:
        if not isinstance(schema, dict):
            return {}
        schema = dict(schema)
        if reference := schema.pop("$ref", None):
            self._inlined += 1
            if reference in within or self._inlined > _MOST_INLINED:
                return described({"type": "object"}, {"same as": reference.rpartition("/")[2]})
            return self.convert(_target(self._root, reference) | schema, (*within, reference))
        parts = [self.convert(part, within) for part in schema.pop("allOf", ())]
        if "const" in schema:
            schema["enum"] = [schema.pop("const")]
        if "oneOf" in schema:
            schema["anyOf"] = schema.pop("oneOf")
        if len(types := _types(schema)) > 1:
            schema["anyOf"] = [{"type": kind} | _of_type(schema, kind) for kind in types]
            schema = {k: v for k, v in schema.items() if k not in ("type", "items", "properties")}
        result = self._kept(schema, within)
        for part in parts:
            result = _both(part, result)
        if "required" in result:
            result["required"] = [n for n in _required(result) if n in result.get("properties", ())]
        lost = {k: v for k, v in schema.items() if k not in result and k not in _SAY_NOTHING}
        lost.pop("anyOf", None)
        if isinstance(lost.get("additionalProperties"), bool):
            del lost["additionalProperties"]
        return described(result, lost)

    def _kept(self, schema: Json, within: tuple[str, ...]) -> Json:
        kept = {key: value for key, value in schema.items() if key in _OPENAPI}
        if len(types := _types(kept)) == 1:
            kept["type"] = types[0]
        if all(isinstance(value, str) for value in kept.get("enum") or [None]):
            kept["type"] = "string"
        else:
            kept.pop("enum", None)
        if "properties" in kept:
            named = kept["properties"].items()
            kept["properties"] = {name: self.convert(sub, within) for name, sub in named}
        if kept.get("type") == "array":
            items = kept.get("items") or schema.get("prefixItems")
            kept["items"] = self.convert({"anyOf": items} if type(items) is list else items, within)
        if options := [self.convert(option, within) for option in kept.pop("anyOf", ())]:
            real = [option for option in options if option.get("type") != "null"]
            kept |= {"nullable": True} if len(real) < len(options) else {}
            kept = kept | {"anyOf": real} if real[1:] else next(iter(real), {}) | kept
        return kept


def _of_type(schema: Json, kind: str) -> Json:
    key = {"array": "items", "object": "properties"}.get(kind)
    return {key: schema[key]} if key and key in schema else {}
