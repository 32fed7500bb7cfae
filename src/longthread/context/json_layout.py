"""Lays out, with nothing lost, a value that Longthread itself wrote as JSON.

Similar records become rows under one header, and what all records share is said once. Values stay
JSON and numbers keep their spelling, but a text of several lines is shown as it is.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from longthread.encoding import to_json
from longthread.messages import Json

# A shorter value is left alone, since there is little to save.
_MIN_CHARS = 256
# A value that fits on a line of this many characters is easy to read as it is.
_LINE_CHARS = 160
# A text with more values is left alone, since as Python objects they take twenty times its size.
_MAX_VALUES = 200_000
# In a table with more columns, a reader loses track of which is which.
_MAX_TABLE_COLUMNS = 12
# The same goes for rows that are longer than this on average.
_MAX_TABLE_ROW_CHARS = 400


def laid_out(text: str) -> str:
    """A text whose last line is such a value, with the value laid out if that is shorter."""
    start = text.rfind("\n") + 1
    line = text[start:]
    if len(line) < _MIN_CHARS or line[0] not in "{[" or line.count(",") > _MAX_VALUES:
        return text
    try:
        compact = "\n".join(_lines(_decode(line), "", ""))
    except (ValueError, RecursionError):
        return text
    return text[:start] + compact if len(compact) < len(line) else text


def _unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a repeated key would be lost")
    return fields


_decode = json.JSONDecoder(
    object_pairs_hook=_unique_keys,
    parse_float=msgspec.Raw,
    parse_int=lambda digits: msgspec.Raw(digits) if digits == "-0" else int(digits),
    parse_constant=msgspec.Raw,
).decode


def _dump(value: Any) -> str:
    return to_json(value).decode()


_key = functools.lru_cache(maxsize=1024)(_dump)


def _lines(value: Any, label: str, indent: str) -> Iterator[str]:
    """`label` is the value's key, with its colon."""
    inner = indent + " " if label else indent
    text = _dump(value)
    if _is_short(value, text):
        yield f"{indent}{label}{text}"
    elif isinstance(value, str):
        lines = value.split("\n")
        yield f"{indent}{label} text of {len(lines)} lines"
        yield from lines  # They are not indented, so that they can be quoted exactly.
    else:
        members = _labelled(value)
        head = f"{indent}{label} " if label else indent
        if len(members) > 1 and all(isinstance(item, dict) and item for _, item in members):
            yield from _records(members, head, inner)
            return
        if isinstance(value, list):
            yield f"{head}{len(value)} items"
        elif label:
            yield indent + label
        yield from _members(members, inner)


def _is_short(value: Any, text: str) -> bool:
    if len(text) <= _LINE_CHARS or isinstance(value, msgspec.Raw | int):
        return True
    return isinstance(value, str) and "\n" not in value


def _labelled(value: Json | list[Any]) -> list[tuple[str, Any]]:
    if isinstance(value, list):
        return [("", item) for item in value]
    return [(f"{_key(key)}:", item) for key, item in value.items()]


def _members(members: Iterable[tuple[str, Any]], indent: str) -> Iterator[str]:
    """Short members share a line; each long one gets lines of its own."""
    line = ""
    for label, item in members:
        text = _dump(item)
        short = _is_short(item, text)
        if line and (not short or len(line) + len(label) + len(text) > _LINE_CHARS):
            yield indent + line
            line = ""
        if short:
            line += f",{label}{text}" if line else label + text
        else:
            yield from _lines(item, label or "-", indent)
    if line:
        yield indent + line


def _records(members: list[tuple[str, Json]], head: str, indent: str) -> Iterator[str]:
    rows = _flattened([{_key(key): item for key, item in row.items()} for _, row in members])
    cells = [{key: _dump(item) for key, item in row.items()} for row in rows]
    shared = {k: v for k, v in cells[0].items() if all(row.get(k) == v for row in cells)}
    columns = [key for key in cells[0] if key not in shared]
    labels = [label for label, _ in members]
    for key in columns if labels[0] else ():
        if all(f"{row.get(key)}:" == label for row, label in zip(cells, labels, strict=True)):
            head, labels = f"{head}by {key}, ", [""] * len(rows)
            break
    each = ", each with {" + ",".join(f"{k}:{v}" for k, v in shared.items()) + "}" if shared else ""
    if len(columns) <= _MAX_TABLE_COLUMNS and all(row.keys() == cells[0].keys() for row in cells):
        table = [",".join([row[key] for key in columns]) for row in cells]
        if sum(map(len, table)) <= _MAX_TABLE_ROW_CHARS * len(table):
            yield f"{head}{len(rows)} rows of [{','.join(columns)}]{each}"
            yield from (f"{indent}{label}[{row}]" for label, row in zip(labels, table, strict=True))
            return
    yield f"{head}{len(rows)} items{each}"
    for label, row in zip(labels, rows, strict=True):
        own = ((f"{key}:", item) for key, item in row.items() if key not in shared)
        lines = _members(own, indent + " ")
        yield f"{indent}{label or '-'} {next(lines, '').lstrip()}"
        yield from lines


def _flattened(rows: list[Json]) -> list[Json]:
    """The rows, with each object that is alike in all of them spread into its fields."""
    alike = {
        key
        for key, item in rows[0].items()
        if isinstance(item, dict)
        and item
        and all(isinstance(row.get(key), dict) and row[key].keys() == item.keys() for row in rows)
    }
    if not alike:
        return rows
    flat: list[Json] = []
    for row in rows:
        flat.append({})
        for key, item in row.items():
            if key in alike:
                flat[-1].update((f"{key}.{_key(name)}", part) for name, part in item.items())
            else:
                flat[-1][key] = item
    return _flattened(flat)
