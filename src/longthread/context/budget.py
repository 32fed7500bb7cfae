"""The room that one request has."""

from __future__ import annotations

import functools

from msgspec import Struct

from longthread.errors import ConfigError
from longthread.messages import Message, TokenCalculator, upper_bound
from longthread.profiles import Profile
from longthread.text import byte_size

DEFAULT_BUDGET = 96_000
_LARGEST_REPLY_ROOM = 16_384
# The reply's own header, and the two filler turns that may have to open and close a view.
_FRAMING = 24


class Budget(Struct, frozen=True):
    """
    Attributes:
        tokens: The most that a request may hold, in the model's own tokens.
        scale: The model's tokens per token that `counter` counts.
        system: The messages that open the view.
        schemas: The tool definitions as they are sent.
        for_reply: The model is to answer this view, so the user must speak first and last.
        profile: What else the model accepts.
    """

    tokens: int
    counter: TokenCalculator
    scale: float = 1.0
    system: tuple[Message, ...] = ()
    schemas: str = ""
    for_reply: bool = False
    profile: Profile = Profile()

    @property
    def limit(self) -> int:
        """`tokens`, as `counter` counts."""
        return int(self.tokens / self.scale)

    @property
    def schema_tokens(self) -> int:
        return _count_once(self.counter, self.schemas) if self.schemas else 0

    @property
    def fixed(self) -> int:
        """The tokens that are spoken for before the first turn."""
        return _FRAMING + self.schema_tokens + self.counter.count(self.system)

    @property
    def room(self) -> int:
        """The tokens that the turns may take."""
        return self.limit - self.fixed

    @property
    def fixed_bound(self) -> int:
        return _FRAMING + byte_size(self.schemas) + sum(map(upper_bound, self.system))

    def surely_holds(self, bound: int, share: float = 1.0) -> bool:
        """Whether an `upper_bound` settles the matter, so that no tokenizer need be loaded."""
        return bound <= self.limit * share and not callable(self.counter.encoder)


def input_room(window: int, max_tokens: int | None) -> int:
    """What a context window leaves for the request, beside the reply."""
    reply = max_tokens or min(window // 4, _LARGEST_REPLY_ROOM)
    if reply >= window:
        raise ConfigError(f"max_tokens={reply:,} leaves nothing of a {window:,}-token window")
    return window - reply


@functools.lru_cache(maxsize=64)
def _count_once(counter: TokenCalculator, text: str) -> int:
    return counter.count_tokens(text)
