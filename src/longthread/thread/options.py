"""The settings of a thread."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

from longthread.context.digest import DigestStrategy
from longthread.context.engine import Policy
from longthread.context.hide_rules import ToolResultHideRule
from longthread.context.strategies.base import as_strategy
from longthread.context.strategies.custom import CompressionStrategy
from longthread.errors import ConfigError
from longthread.messages import calculator
from longthread.tokens import EncoderType


class ThreadSettings(TypedDict, total=False):
    """The fields of `ThreadOptions`, as keyword arguments."""

    strategy: CompressionStrategy | DigestStrategy | None
    auto_append_ai_message: bool
    auto_append_tool_calls: bool
    auto_append_tool_results: bool
    tool_hide_rules: Sequence[ToolResultHideRule]
    persist_tool_hides: bool
    max_messages_for_model: int | None
    max_tokens_for_model: int | None
    model_view_encoder: EncoderType | None
    compression_prompt: str | bool | None
    compression_max_tokens: int | None
    compression_tail_tokens: int | None
    compression_tail_messages: int | None


@dataclass(frozen=True, kw_only=True)
class ThreadOptions:
    """
    Attributes:
        strategy: What gives way on overflow; by default the older turns, to a digest.
        auto_append_ai_message: A finished run leaves its plain reply in the thread.
        auto_append_tool_calls: A finished run leaves the replies that called tools.
        auto_append_tool_results: A finished run leaves the tools' results.
        persist_tool_hides: The `hide_mode` of rules that name none is "persist".
        max_messages_for_model: A sliding window, which gives up the provider's cache.
        max_tokens_for_model: The same, in tokens.
        model_view_encoder: What to count with; by default the encoder nearest to the model's.
        compression_prompt: Have the model add a note to each digest; True for the built-in prompt.
        compression_max_tokens: The budget; by default what the model's window allows, up to 96,000.
        compression_tail_tokens: How much of the end a compaction leaves as it is.
        compression_tail_messages: The same in messages; it overrides the tokens.
    """

    strategy: CompressionStrategy | DigestStrategy | None = None
    auto_append_ai_message: bool = True
    auto_append_tool_calls: bool = True
    auto_append_tool_results: bool = True
    tool_hide_rules: Sequence[ToolResultHideRule] = ()
    persist_tool_hides: bool = False
    max_messages_for_model: int | None = None
    max_tokens_for_model: int | None = None
    model_view_encoder: EncoderType | None = None
    compression_prompt: str | bool | None = None
    compression_max_tokens: int | None = None
    compression_tail_tokens: int | None = None
    compression_tail_messages: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "tool_hide_rules", tuple(self.tool_hide_rules or ()))
        if not all(isinstance(rule, ToolResultHideRule) for rule in self.tool_hide_rules):
            raise ConfigError("tool_hide_rules must be a list of ToolResultHideRule(tool_name)")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < least):
                raise ConfigError(f"{name} must be a whole number from {least} up, not {value!r}")
        if self.strategy is not None:
            as_strategy(self.strategy)
            if (self.compression_tail_tokens, self.compression_tail_messages) != (None, None):
                raise ConfigError("with a strategy, give the tail to DigestStrategy(tail_tokens=)")
        if self.model_view_encoder:
            calculator(self.model_view_encoder)  # refuses an unknown name now, not in mid-run

    @cached_property
    def policy(self) -> Policy:
        digest = DigestStrategy(self.compression_tail_tokens, self.compression_tail_messages)
        return Policy(
            as_strategy(self.strategy or digest),
            max_tokens=self.compression_max_tokens,
            sliding_tokens=self.max_tokens_for_model,
            max_messages=self.max_messages_for_model,
            hide_rules=self.tool_hide_rules,
            persist_hides=self.persist_tool_hides,
            counter=calculator(self.model_view_encoder) if self.model_view_encoder else None,
        )


_LEAST = {
    "max_messages_for_model": 1,
    "max_tokens_for_model": 1,
    "compression_max_tokens": 1,
    "compression_tail_tokens": 0,
    "compression_tail_messages": 0,
}
