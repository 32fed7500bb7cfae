"""Any value as text, for a model, a trace or an HTTP reply."""

from __future__ import annotations

from typing import Any

import msgspec

from longthread.text import well_formed, well_formed_data


def as_json(value: Any) -> str:
    """JSON, in which whatever has no JSON form is a string of its `repr`."""
    try:
        data = well_formed_data(msgspec.to_builtins(value, enc_hook=_plain))
        return msgspec.json.encode(data).decode()
    except (TypeError, ValueError, RecursionError):  # such as odd keys, or a cycle
        return msgspec.json.encode(well_formed(repr(value))).decode()


def as_text(value: Any) -> str:
    return well_formed(value) if isinstance(value, str) else as_json(value)


def _plain(value: Any) -> Any:
    return value.model_dump() if hasattr(type(value), "model_dump") else repr(value)
