"""Named texts that open every request, each with its own limit."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from longthread.context.digest import DigestStrategy
from longthread.context.excerpts.excerpt import excerpt
from longthread.context.excerpts.gaps import Span, with_gaps
from longthread.context.excerpts.reuse import Focus
from longthread.context.history import History
from longthread.context.strategies.base import BuiltInStrategy
from longthread.context.strategies.custom import CompressionStrategy, Tokenizer
from longthread.errors import BudgetError, ConfigError, ContextWarning
from longthread.messages import Message, SystemMessage, derived_id

CONVERSATION = "conversation"
# The blocks that may be cut get this share of the budget together, and the messages the rest.
_BLOCKS_SHARE = 0.5
# A strategy may ignore a small change of its target, so each retry gives it at most this share.
_RETRY_SHARE = 3 / 4


@dataclass
class MemoryBlock:
    """Text that opens every request. A change costs the provider's cache for all that follows.

    A block called "conversation" has no text: its limit and strategy are those of the messages.

    Attributes:
        max_tokens: Longer content is cut in the view, or if it may not be cut, is an error.
        priority: Higher goes first and is cut last; at 1 the block is never cut.
        strategy: Cuts the content, given each line as a message. By default it is excerpted.
    """

    name: str
    content: str = ""
    max_tokens: int | None = None
    priority: float = 0.5
    strategy: CompressionStrategy | DigestStrategy | None = None
    read_only: bool = False

    def update(self, content: str) -> None:
        if self.read_only:
            raise ConfigError(f"the block {self.name!r} is read-only")
        self.content = content

    def append(self, content: str, separator: str = "\n") -> None:
        self.update(self.content + separator + content if self.content else content)

    def clear(self) -> None:
        self.update("")

    def check(self, content: str, counter: Tokenizer) -> None:
        """Raise BudgetError for content that is too long and may not be cut."""
        limit = self.max_tokens
        if (
            self.priority >= 1
            and limit is not None
            and (size := counter.count_tokens(content)) > limit
        ):
            raise BudgetError(f"{_too_long(self, size, limit)}; at priority 1 it may not be cut")

    @property
    def message(self) -> SystemMessage:
        """The block as `recall` reads it, and as an excerpt cites it: by its name."""
        return SystemMessage(self.content, id=self.name)


def as_messages(
    blocks: Iterable[MemoryBlock], budget: int, counter: Tokenizer
) -> tuple[Message, ...]:
    """The blocks as system messages, each within its limit, and all within their share."""
    messages, left = [], int(budget * _BLOCKS_SHARE)
    for block in sorted(blocks, key=lambda block: -block.priority):
        block.check(block.content, counter)
        text, size = block.content, counter.count_tokens(block.content)
        limit = size if block.max_tokens is None else block.max_tokens
        if block.priority < 1:
            limit = min(limit, left)
            left -= min(size, limit)
        if size > limit:
            problem = _too_long(block, size, limit)
            warnings.warn(f"{problem}, so the model sees part of it", ContextWarning, stacklevel=5)
            text = _cut(block, limit, counter)
        if text:
            messages.append(
                SystemMessage(f"[{block.name}]\n{text}", id=derived_id("block", block.name))
            )
    return tuple(messages)


def _too_long(block: MemoryBlock, size: int, limit: int) -> str:
    return f"the block {block.name!r} has {size:,} tokens and room for {limit:,}"


def _cut(block: MemoryBlock, limit: int, counter: Tokenizer) -> str:
    text = _by_strategy(block, limit, counter)
    text = text or excerpt(block.message, limit, counter, Focus(History()))
    return text if counter.count_tokens(text) <= limit else ""


def _by_strategy(block: MemoryBlock, limit: int, counter: Tokenizer) -> str:
    """The lines that the block's strategy keeps; nothing if it has none, or they never fit."""
    compress, room = getattr(block.strategy, "compress", None), limit
    while compress and room > 0:
        lines = [{"role": "user", "content": line} for line in block.content.split("\n")]
        try:
            kept = [line["content"] for line in compress(lines, room, counter)]
        except BudgetError:  # Not even one line fits.
            break
        if (spans := _spans(block.content, kept)) is not None:
            text = with_gaps(block.content, spans, numbered=True)
        elif isinstance(block.strategy, BuiltInStrategy):
            break  # It excerpted a line, under an id that `recall` does not know.
        else:
            text = "\n".join(kept)  # These are the strategy's own words.
        if (excess := counter.count_tokens(text) - limit) <= 0:
            return text
        room = min(room - excess, int(room * _RETRY_SHARE))
    return ""


def _spans(content: str, lines: list[str]) -> list[Span] | None:
    """Where these lines are in the content; None unless all are there, in this order."""
    spans: list[Span] = []
    framed, start = f"\n{content}\n", 0
    for line in lines:
        if (start := framed.find(f"\n{line}\n", start)) < 0:
            return None
        spans.append((start, start + len(line)))
        start += len(line) + 1
    return spans
