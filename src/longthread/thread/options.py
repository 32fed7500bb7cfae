"""The settings of a thread."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypedDict, Unpack

from longthread.context.digest import DigestStrategy
from longthread.context.engine import Policy
from longthread.context.hide_rules import ToolResultHideRule
from longthread.context.strategies.base import as_strategy
from longthread.context.strategies.custom import CompressionStrategy
from longthread.errors import ConfigError
from longthread.messages import calculator
from longthread.tokens import EncoderType
from longthread.validation import CheckedOptions, Default, NonNegativeInt, PositiveInt

if TYPE_CHECKING:
    StrategySource: TypeAlias = CompressionStrategy | DigestStrategy
else:
    StrategySource = Any  # `as_strategy` checks it, and takes any object that has `compress`


class ThreadSettings(TypedDict, total=False):
    """The keyword arguments of a thread.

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

    strategy: StrategySource | None
    auto_append_ai_message: Annotated[bool, Default(True)]
    auto_append_tool_calls: Annotated[bool, Default(True)]
    auto_append_tool_results: Annotated[bool, Default(True)]
    tool_hide_rules: Annotated[Sequence[ToolResultHideRule], Default(())]
    persist_tool_hides: Annotated[bool, Default(False)]
    max_messages_for_model: PositiveInt | None
    max_tokens_for_model: PositiveInt | None
    model_view_encoder: EncoderType | None
    compression_prompt: str | bool | None
    compression_max_tokens: PositiveInt | None
    compression_tail_tokens: NonNegativeInt | None
    compression_tail_messages: NonNegativeInt | None


class ThreadOptions(CheckedOptions, declared_by=ThreadSettings):
    """A thread's settings as attributes, and the engine's policy that follows from them."""

    def __init__(self, **given: Unpack[ThreadSettings]) -> None:
        if isinstance(rules := given.get("tool_hide_rules", False), Iterable | None):
            given["tool_hide_rules"] = tuple(rules or ())  # the caller may change its own list
        super().__init__("Thread", given)
        if self.strategy is not None:
            as_strategy(self.strategy)
            if (self.compression_tail_tokens, self.compression_tail_messages) != (None, None):
                raise ConfigError("with a strategy, give the tail to DigestStrategy(tail_tokens=)")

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
