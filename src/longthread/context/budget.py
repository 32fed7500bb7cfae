"""The room that one request has."""

from __future__ import annotations

import functools

from msgspec import Struct

from longthread.encoding import byte_size
from longthread.errors import ConfigError
from longthread.messages import Message, TokenCalculator, upper_bound
from longthread.profiles import Profile

# Every token of a view is paid for at every request, so a larger window is not filled by default.
DEFAULT_BUDGET = 96_000
# Without `max_tokens`, this share of the window is left for the reply.
_REPLY_SHARE = 1 / 4
# That share of a large window would be far more than replies take.
_MAX_REPLY_TOKENS = 16_384
# This covers the reply's header, and the two filler messages that may open and close a view.
_FRAMING_TOKENS = 24


class Budget(Struct, frozen=True):
    """How large a request may be, and what it holds besides the conversation.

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
        """The tokens that every request takes, before any turn."""
        return _FRAMING_TOKENS + self.schema_tokens + self.counter.count(self.system)

    @property
    def room(self) -> int:
        """The tokens that the turns may take."""
        return self.limit - self.fixed

    @property
    def fixed_bound(self) -> int:
        return _FRAMING_TOKENS + byte_size(self.schemas) + sum(map(upper_bound, self.system))

    def surely_holds(self, bound: int, share: float = 1.0) -> bool:
        """Whether an `upper_bound` is small enough, so that no tokenizer need be loaded."""
        return bound <= self.limit * share and not callable(self.counter.encoder)


def input_room(window: int, max_tokens: int | None) -> int:
    """What a context window leaves for the request, beside the reply."""
    reply = max_tokens or min(int(window * _REPLY_SHARE), _MAX_REPLY_TOKENS)
    if reply >= window:
        raise ConfigError(f"max_tokens={reply:,} leaves nothing of a {window:,}-token window")
    return window - reply


@functools.lru_cache(maxsize=64)
def _count_once(counter: TokenCalculator, text: str) -> int:
    return counter.count_tokens(text)
