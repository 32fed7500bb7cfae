"""The options of `compress`, checked."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict, runtime_checkable

from longthread.compression.compress.categories import Category
from longthread.errors import ConfigError
from longthread.tokens import DEFAULT_ENCODER, EncoderType

_DEFAULT_RATIO = 0.3


@runtime_checkable
class Invokable(Protocol):
    async def ainvoke(self, text: str, /) -> Any:
        """A reply that has its text in `content`."""


Summarizer = Invokable | Callable[[str], str | Awaitable[str]]


class Options(TypedDict, total=False):
    max_tokens: int | None
    preserve: Collection[str]
    dedup: bool
    dedup_threshold: float
    merge_tool_results: bool
    summarize_long: bool
    summarize_threshold: int
    summarizer: Summarizer | None
    encoder: EncoderType | Callable[[str], int]
    format: str


@dataclass(frozen=True)
class Settings:
    target_ratio: float | None = None
    max_tokens: int | None = None
    preserve: Collection[str] = ("preference", "decision", "error", "user_query")
    dedup: bool = True
    dedup_threshold: float = 1.0
    merge_tool_results: bool = True
    summarize_long: bool = True
    summarize_threshold: int = 500
    summarizer: Summarizer | None = None
    encoder: EncoderType | Callable[[str], int] = DEFAULT_ENCODER
    format: str = "openai"

    def __post_init__(self) -> None:
        for name in ("target_ratio", "dedup_threshold"):
            if (share := getattr(self, name)) is not None and not 0 < share <= 1:
                raise ConfigError(f"{name} must be above 0 and at most 1, not {share}")
        for name in ("max_tokens", "summarize_threshold"):
            if (size := getattr(self, name)) is not None and size < 1:
                raise ConfigError(f"{name} must be at least 1, not {size}")
        if not set(self.preserve) <= set(Category):
            known = ", ".join(Category)
            raise ConfigError(f"preserve must be a list of {known}; not {self.preserve!r}")
        if self.summarizer is not None:
            if not (callable(self.summarizer) or isinstance(self.summarizer, Invokable)):
                raise ConfigError("summarizer must be a function or have an ainvoke method")
            if not self.summarize_long:
                raise ConfigError("a summarizer has no work with summarize_long=False")

    def target(self, tokens: int) -> int:
        """The size to aim for, given that of the input."""
        ratio = self.target_ratio or (1 if self.max_tokens else _DEFAULT_RATIO)
        return min(int(tokens * ratio), self.max_tokens or tokens)
