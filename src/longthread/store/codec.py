"""Log entries and options as stored JSON."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, cast

import msgspec

from longthread.context.entries import (
    Compacted,
    Hidden,
    Instructed,
    Recalled,
    Removed,
    Restored,
    Shortened,
    Started,
)
from longthread.context.hide_rules import ToolResultHideRule
from longthread.errors import MessageError
from longthread.messages import AnyMessage, Json
from longthread.thread.log import Calibrated, Forked, LogEntry, Spent, Switched
from longthread.thread.options import ThreadOptions, ThreadSettings

_Decision = Compacted | Hidden | Instructed | Recalled | Removed | Restored | Shortened | Started
_Stored = AnyMessage | _Decision | Forked | Switched | Spent | Calibrated
_decode = msgspec.json.Decoder(_Stored).decode
_FUNCTION = {"function": True}


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half a surrogate pair, which is to come back exactly too
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="surrogatepass")
    except TypeError as error:
        raise MessageError(f"a message that is stored may hold only JSON: {error}") from None


def encode_entry(entry: LogEntry) -> bytes:
    """One row that cannot be read back would make its whole session unreadable."""
    data = encode(entry)
    try:
        decode(data)
    except ValueError as error:
        raise MessageError(f"this {type(entry).__name__} cannot be stored: {error}") from None
    return data


def decode(data: bytes) -> LogEntry:
    """Raises ValueError for what is no entry."""
    try:
        return cast(LogEntry, _decode(data))
    except ValueError:
        return from_builtins(json.loads(data))


def from_builtins(data: Any) -> LogEntry:
    return cast(LogEntry, msgspec.convert(data, _Stored))


def encode_options(options: ThreadOptions) -> bytes:
    """Those that are not at their defaults. Of a function, only the fact that there was one."""
    changed = _changed(options)
    if "tool_hide_rules" in changed:
        changed["tool_hide_rules"] = [
            {
                name: _FUNCTION if callable(value) else value
                for name, value in _changed(rule).items()
            }
            for rule in options.tool_hide_rules
        ]
    return encode(changed)


def with_option(stored: bytes, options: ThreadOptions, name: str) -> bytes:
    """The stored options, with this one as it is in `options`."""
    merged, own = json.loads(stored), json.loads(encode_options(options))
    merged.pop(name, None)
    return encode(merged | ({name: own[name]} if name in own else {}))


def decode_options(data: bytes, given: ThreadSettings) -> tuple[ThreadSettings, list[str]]:
    """The stored options under the given ones, and the tools whose rules need their functions."""
    stored: Json = json.loads(data)
    rules = stored.pop("tool_hide_rules", [])
    lost = [rule["tool_name"] for rule in rules if _FUNCTION in rule.values()]
    whole = [ToolResultHideRule(**rule) for rule in rules if _FUNCTION not in rule.values()]
    settings = cast(ThreadSettings, {**stored, "tool_hide_rules": whole, **given})
    return settings, [] if "tool_hide_rules" in given else lost


def _changed(settings: Any) -> Json:
    fields = dataclasses.fields(settings)
    return {f.name: value for f in fields if (value := getattr(settings, f.name)) != f.default}
