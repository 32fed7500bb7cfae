"""Log entries and options as stored JSON."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, cast

import msgspec

from longthread.context.digest import DigestStrategy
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
from longthread.context.strategies.dropping import (
    DeduplicationStrategy,
    ImportanceStrategy,
    SlidingWindowStrategy,
)
from longthread.context.strategies.hybrid import HybridStrategy
from longthread.encoding import exact_json, from_json
from longthread.errors import ConfigError, MessageError
from longthread.messages import AnyMessage, Json
from longthread.thread.log import Calibrated, Forked, LogEntry, Spent, Switched
from longthread.thread.options import ThreadOptions, ThreadSettings

_Decision = Compacted | Hidden | Instructed | Recalled | Removed | Restored | Shortened | Started
_Stored = AnyMessage | _Decision | Forked | Switched | Spent | Calibrated
_DECODER = msgspec.json.Decoder(_Stored)
_CODE = {"function": True}  # is stored in place of the user's own function or class
_STRATEGIES: dict[str, type] = {
    "digest": DigestStrategy,
    "sliding_window": SlidingWindowStrategy,
    "importance": ImportanceStrategy,
    "deduplication": DeduplicationStrategy,
    "hybrid": HybridStrategy,
}
_SWITCHES = {f.name for f in dataclasses.fields(ThreadOptions) if isinstance(f.default, bool)}


def encode(value: object) -> bytes:
    try:
        return exact_json(value)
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
    return cast(LogEntry, from_json(data, _DECODER))


def from_builtins(data: Any) -> LogEntry:
    return cast(LogEntry, msgspec.convert(data, _Stored))


def encode_options(options: ThreadOptions) -> bytes:
    """Those that are not at their defaults. The user's own code is only marked."""
    changed = _changed(options)
    if "tool_hide_rules" in changed:
        changed["tool_hide_rules"] = [
            {name: _CODE if callable(value) else value for name, value in _changed(rule).items()}
            for rule in options.tool_hide_rules
        ]
    if "strategy" in changed:
        changed["strategy"] = _encode_strategy(options.strategy)
    return encode(changed)


def with_option(stored: bytes, options: ThreadOptions, name: str) -> bytes:
    """The stored options, with this one as it is in `options`."""
    merged, own = json.loads(stored), json.loads(encode_options(options))
    merged.pop(name, None)
    return encode(merged | ({name: own[name]} if name in own else {}))


def decode_options(data: bytes, given: ThreadSettings) -> tuple[ThreadSettings, list[str]]:
    """The stored options under the given ones, and a warning for each that was the user's code."""
    stored: Json = {name: value for name, value in json.loads(data).items() if name not in given}
    warnings = []
    # Version 0.1.0 took, and stored, any value for a switch and None for a rule's default.
    stored |= {name: bool(stored[name]) for name in stored.keys() & _SWITCHES}
    if rules := stored.get("tool_hide_rules"):
        stored["tool_hide_rules"] = [
            ToolResultHideRule(**{name: value for name, value in rule.items() if value is not None})
            for rule in rules
            if _CODE not in rule.values()
        ]
        if tools := [rule["tool_name"] for rule in rules if _CODE in rule.values()]:
            warnings.append(
                f"the hide rules for {', '.join(tools)} had functions, which cannot be stored: "
                "pass tool_hide_rules= when you load this session"
            )
    if (strategy := stored.pop("strategy", None)) == _CODE:
        warnings.append(
            "the strategy had a class of your own, which cannot be stored: "
            "pass strategy= when you load this session"
        )
    elif strategy is not None:
        stored["strategy"] = _decode_strategy(strategy)
    if (stored | given).get("strategy") is not None:  # the tail is for the default strategy only
        stored.pop("compression_tail_tokens", None)
        stored.pop("compression_tail_messages", None)
    return cast(ThreadSettings, stored | given), warnings


def _encode_strategy(strategy: object) -> Json:
    """A subclass of a built-in strategy is the user's code, and so is a hybrid that holds any."""
    tag = next((tag for tag, kind in _STRATEGIES.items() if type(strategy) is kind), None)
    if tag is None:
        return _CODE
    fields = _changed(strategy)
    if isinstance(strategy, HybridStrategy):
        fields["strategies"] = [
            _encode_strategy(s or DigestStrategy()) for s in strategy.strategies
        ]
        if _CODE in fields["strategies"]:
            return _CODE
    return {"type": tag, **fields}


def _decode_strategy(data: Json) -> object:
    fields = dict(data)
    tag = fields.pop("type", None)
    if tag not in _STRATEGIES:
        raise ConfigError(f"there is no strategy {tag!r}: a newer Longthread may know it")
    if _STRATEGIES[tag] is HybridStrategy:
        fields["strategies"] = [_decode_strategy(member) for member in fields.get("strategies", ())]
    return _STRATEGIES[tag](**fields)


def _changed(settings: Any) -> Json:
    fields = dataclasses.fields(settings)
    return {f.name: value for f in fields if (value := getattr(settings, f.name)) != f.default}
