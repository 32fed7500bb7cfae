"""Gives a model's arguments the types that a tool's JSON schema asks for.

A value that has the right type is never changed. Any other is converted if there is exactly one
way to do so, and is otherwise refused. The tool itself checks limits, patterns and formats.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from json import JSONDecodeError
from typing import Any

from longthread.encoding import loose_json, to_json
from longthread.messages import Json, ToolCall
from longthread.text import one_line

_Path = tuple[str | int, ...]

_TYPE_NAMES: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NULL_TEXTS = ("", "null", "None")
# Models copy these keys from the call's own syntax or from the schema, around the arguments.
_WRAPPER_KEYS = ("", "arguments", "args", "input", "kwargs", "parameters", "properties")
# With any of these, `properties` may not list every name that an object takes.
_OPEN_KEYWORDS = frozenset(
    {"additionalProperties", "unevaluatedProperties", "patternProperties", "dependentSchemas"}
    | {"$ref", "allOf", "anyOf", "oneOf", "if"}
)
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_LIKE_A_LIST = re.compile(r'\A\s*["\[]|[,\n，、]')
_EXACT_FLOATS = 2**53  # Above this, a float may not be the whole number that was written.
_SHOWN_CHARS = 200  # This much of a refused value tells the model which one is meant.


class BadArguments(ValueError):
    """Its text tells the model what to correct."""

    def __init__(self, reason: str, path: _Path = ()) -> None:
        super().__init__(f"{'.'.join(map(str, path))}: {reason}" if path else reason)


def arguments_for(call: ToolCall, schema: Json) -> Json:
    """A converted copy, so that the log keeps what the model wrote. Raises BadArguments."""
    if call.malformed:
        raise BadArguments(f"They are cut off or not a JSON object: {_syntax_error(call)}")
    arguments = _Converter(schema, call).read(_unwrapped(call.args, schema), schema, ())
    copy: Json = _copied(arguments)
    return copy


class _Converter:
    """Each method returns the same object that it was given, if that needs no change."""

    def __init__(self, root: Json, call: ToolCall) -> None:
        self._root, self._call = root, call

    def read(self, value: Any, schema: Any, path: _Path) -> Any:
        if not isinstance(schema, dict) or (value is None and schema.get("nullable")):
            return value
        if "$ref" in schema:
            value = self.read(value, self._resolve(schema), path)
        for part in schema.get("allOf", ()):
            value = self.read(value, part, path)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            value = self._read_union(value, branches, path)
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        kind: Any = schema.get("type") or [_TYPE_NAMES.get(type(c), "any") for c in choices or ()]
        if kind and isinstance(kind, list):
            own = {key: schema[key] for key in schema.keys() - {"$ref", "allOf", "anyOf", "oneOf"}}
            return self._read_union(value, [own | {"type": k} for k in dict.fromkeys(kind)], path)
        if kind in _TYPE_NAMES.values() and not _has_type(value, kind):
            value = self._convert(value, kind, schema, path)
        if choices and value not in choices:
            raise _mismatch(" or ".join(map(repr, choices)), value, path)
        if isinstance(value, dict):
            return self._read_object(value, schema, path)
        return self._read_array(value, schema, path) if isinstance(value, list) else value

    def _resolve(self, schema: Any) -> Any:
        """What a schema refers to. A reference that leads nowhere allows anything."""
        if not isinstance(schema, dict) or "$ref" not in schema:
            return schema
        target: Any = {"#": self._root}
        for key in str(schema["$ref"]).split("/"):
            target = target.get(key) if isinstance(target, dict) else None
        return target

    def _read_union(self, value: Any, branches: Iterable[Any], path: _Path) -> Any:
        candidates, errors = [], []
        for branch in branches:
            try:
                candidate = self.read(value, branch, path)
            except BadArguments as error:
                errors.append(str(error))
                continue
            if candidate is value:
                return value
            candidates.append(candidate)
        if not candidates:
            raise BadArguments(", or ".join(dict.fromkeys(errors)))
        # If the schema allows a single value or a list, a single value is not wrapped in a list.
        candidates = [r for r in candidates if not isinstance(r, list)] or candidates
        if len(set(map(to_json, candidates))) > 1:
            raise _mismatch("of exactly one of its types", value, path)
        return candidates[0]

    def _read_object(self, value: Json, schema: Json, path: _Path) -> Json:
        properties = schema.get("properties") or {}
        required = names if isinstance(names := schema.get("required"), list) else ()
        others = None if "patternProperties" in schema else schema.get("additionalProperties")
        # A misspelt argument that the tool ignored, such as `dryrun`, could do harm.
        is_closed = others is False or (not path and _lists_all_keys(schema))
        result, errors = {}, []
        for name, item in value.items():
            try:
                if is_closed and name not in properties and name not in required:
                    known = ", ".join(properties) or "none"
                    reason = f"Extra inputs are not permitted (it takes {known})"
                    raise BadArguments(reason, (*path, name))
                result[name] = self.read(item, properties.get(name, others), (*path, name))
            except BadArguments as error:
                if name in properties and name not in required and _is_null(item):
                    continue  # It is left out, so its default applies.
                if path:  # Going on would take exponential time in nested unions.
                    raise
                errors.append(error)
        errors += [BadArguments("Field required", (*path, n)) for n in required if n not in value]
        if errors:
            raise BadArguments("; ".join(map(str, errors)))
        is_same = len(result) == len(value) and all(result[n] is value[n] for n in value)
        return value if is_same else result

    def _read_array(self, value: list[Any], schema: Json, path: _Path) -> list[Any]:
        rest = schema.get("items")
        first = rest if isinstance(rest, list) else schema.get("prefixItems", ())
        result = [
            self.read(item, first[index] if index < len(first) else rest, (*path, index))
            for index, item in enumerate(value)
        ]
        return value if all(a is b for a, b in zip(result, value, strict=True)) else result

    def _convert(self, value: Any, kind: str, schema: Json, path: _Path) -> Any:
        with suppress(ValueError):
            if _is_null(value):
                if kind == "null" and value.strip():  # An empty text may mean the default instead.
                    return None
            elif kind == "string":
                return self._as_written(value)
            elif _has_type(decoded := _DECODERS.get(kind, _decoded)(value), kind):
                return decoded
        if kind == "array" and self._is_lone_item(value, schema, path):
            return [value]
        raise _mismatch(f"a valid {kind}", value, path)

    def _as_written(self, value: Any) -> str:
        """A number or a boolean as the model wrote it: version 3.10 is not 3.1."""
        if isinstance(value, int):
            return to_json(value).decode()
        if not isinstance(value, float):
            raise ValueError(value)
        numbers = _NUMBER.finditer(self._call.raw or self._call.arguments)
        [written] = {n[0] for n in numbers if any(n.groups()) and float(n[0]) == value}
        return written

    def _is_lone_item(self, value: Any, schema: Json, path: _Path) -> bool:
        # For a list of lists, [1, 2] could be [[1, 2]] as well as [[1], [2]].
        if _is_null(value) or not path or isinstance(path[-1], int):
            return False
        items = self._resolve(schema.get("items"))
        items = items if isinstance(items, dict) else {}
        if items.get("type") == "object":
            with suppress(ValueError):
                value = _decoded(value)
        if isinstance(value, dict):  # It may be a wrapper instead, such as {"item": [...]}.
            has_unknown_keys = _lists_all_keys(items) and value.keys() - items["properties"].keys()
            return bool(value) and not has_unknown_keys
        return not (isinstance(value, str) and _LIKE_A_LIST.search(value))


def _has_type(value: Any, kind: str) -> bool:
    name = _TYPE_NAMES.get(type(value), kind)  # A program may pass objects that are not JSON.
    return name == kind or (name, kind) == ("integer", "number")


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip() in _NULL_TEXTS)


def _lists_all_keys(schema: Json) -> bool:
    return bool(schema.get("properties")) and _OPEN_KEYWORDS.isdisjoint(schema)


def _decoded(value: Any) -> Any:
    while isinstance(value, str) and value.lstrip().startswith(("[", "{", '"', "```")):
        value = loose_json.loads(value)
    return value


def _number(value: Any) -> Any:
    if not isinstance(value, str) or not (match := _NUMBER.fullmatch(value.strip())):
        return value
    if not any(match.groups()):
        return int(value)
    return float(value) if math.isfinite(float(value)) else value


def _integer(value: Any) -> Any:
    number = _number(value)
    is_whole = isinstance(number, float) and number.is_integer() and abs(number) < _EXACT_FLOATS
    return int(number) if is_whole else number


def _boolean(value: Any) -> Any:
    return _BOOLEANS.get(str(value).strip().lower(), value)


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "number": _number,
    "integer": _integer,
    "boolean": _boolean,
    "null": lambda value: value,
}


def _unwrapped(arguments: Json, schema: Json) -> Json:
    """The arguments without a wrapper key, unless that key could be an argument itself."""
    while len(arguments) == 1:
        [(name, inner)] = arguments.items()
        if name not in _WRAPPER_KEYS or name in (schema.get("properties") or ()):
            break
        if not _lists_all_keys(schema) and schema.get("additionalProperties") is not False:
            break
        try:
            arguments = inner if isinstance(inner, dict) else loose_json.load_arguments(str(inner))
        except ValueError:
            break
    return arguments


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if type(value) is list else value


def _mismatch(wanted: str, value: Any, path: _Path) -> BadArguments:
    return BadArguments(
        f"Input should be {wanted}, not {one_line(repr(value), _SHOWN_CHARS)}", path
    )


def _syntax_error(call: ToolCall) -> str:
    """Where the text goes wrong, which in a long call is far from its start."""
    text = call.raw or ""
    try:
        loose_json.load_arguments(text)
    except JSONDecodeError as error:
        near = error.doc[max(0, error.pos - _SHOWN_CHARS // 2) :]
        return f"{error.msg.removesuffix(' at')} near {one_line(near, _SHOWN_CHARS)}"
    except ValueError:
        pass
    return one_line(text, _SHOWN_CHARS)
