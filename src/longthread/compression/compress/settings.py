"""The options of `compress`, checked."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from typing import Annotated, Any, Protocol, TypedDict, Unpack, runtime_checkable

from msgspec import Meta

from longthread.compression.compress.categories import Category
from longthread.errors import ConfigError
from longthread.tokens import DEFAULT_ENCODER, EncoderType
from longthread.validation import (
    CheckedOptions,
    Default,
    PositiveInt,
    Ratio,
    check_value,
    checked,
)

_DEFAULT_RATIO = 0.3


@runtime_checkable
class Invokable(Protocol):
    async def ainvoke(self, text: str, /) -> Any:
        """A reply that has its text in `content`."""


Summarizer = (
    Annotated[Invokable, Meta(description="an object with an ainvoke method")]
    | Callable[[str], str | Awaitable[str]]
)


class Options(TypedDict, total=False):
    """The keyword arguments of `compress`. docs/compress.md describes them."""

    max_tokens: PositiveInt | None
    preserve: Annotated[Collection[str], Default(("preference", "decision", "error", "user_query"))]
    dedup: Annotated[bool, Default(True)]
    dedup_threshold: Annotated[Ratio, Default(1.0)]
    merge_tool_results: Annotated[bool, Default(True)]
    summarize_long: Annotated[bool, Default(True)]
    summarize_threshold: Annotated[PositiveInt, Default(500)]
    summarizer: Summarizer | None
    encoder: Annotated[EncoderType | Callable[[str], int], Default(DEFAULT_ENCODER)]
    format: Annotated[str, Default("openai")]


class Settings(CheckedOptions, declared_by=Options):
    """The options as attributes, with the ratio, which may also be given by position."""

    @checked()
    def __init__(self, target_ratio: Ratio | None = None, **options: Unpack[Options]) -> None:
        super().__init__("compress", options)
        object.__setattr__(self, "target_ratio", target_ratio)
        check_value("preserve", self.preserve, Collection[Category])
        if self.summarizer is not None and not self.summarize_long:
            raise ConfigError("a summarizer has no work with summarize_long=False")

    def target(self, tokens: int) -> int:
        """The size to aim for, given that of the input."""
        ratio = self.target_ratio or (1 if self.max_tokens else _DEFAULT_RATIO)
        return min(int(tokens * ratio), self.max_tokens or tokens)
