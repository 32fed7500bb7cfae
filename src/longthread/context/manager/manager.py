"""The context engine for a loop that you write yourself, on a provider's own SDK."""

from __future__ import annotations

import enum
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from longthread.context import recall
from longthread.context.budget import Budget
from longthread.context.digest import DigestStrategy
from longthread.context.engine import Engine
from longthread.context.entries import Removed
from longthread.context.history import History
from longthread.context.manager.blocks import CONVERSATION, MemoryBlock, lead_of
from longthread.context.manager.custom import Tokenizer
from longthread.context.manager.strategies import (
    CompressionStrategy,
    SlidingWindowStrategy,
    policy_for,
)
from longthread.context.view import View
from longthread.errors import BudgetError, ConfigError, ContextWarning, MessageError
from longthread.messages import (
    AIMessage,
    Json,
    Message,
    ToolCall,
    ToolMessage,
    calls_of,
    formats,
    to_json,
)
from longthread.messages.formats import Format
from longthread.profiles import Profile, profile_of

_NEAR = 0.9


class OverflowPolicy(enum.StrEnum):
    """What happens when the conversation outgrows the budget."""

    COMPRESS = "compress"
    TRUNCATE = "truncate"
    WARN = "warn"
    ERROR = "error"


class ContextManager:
    """Keeps every message, and gives a valid request that fits.

    Args:
        max_tokens: The most that a request may hold. Leave room for the reply.
        strategy: What gives way; by default a `DigestStrategy`.
        overflow_threshold: The share of `max_tokens` at which the policy acts. By default it
            warns at 0.9 and does anything else at 1.
        model: Chooses the tokenizer, and a margin for models whose own is not public.
        tokenizer: A function from text to its tokens or their number, or an object with
            `count_tokens` or `encode`.
        tools: The tool definitions that you send, so that they are counted.
    """

    def __init__(
        self,
        max_tokens: int = 8_000,
        strategy: CompressionStrategy | DigestStrategy | None = None,
        overflow_policy: OverflowPolicy | str = OverflowPolicy.COMPRESS,
        overflow_threshold: float | None = None,
        model: str | None = None,
        tokenizer: Any = None,
        *,
        format: Format = "openai",
        tools: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        formats.check(format)
        if type(max_tokens) is not int or max_tokens < 1:
            raise ConfigError(f"max_tokens must be a whole number above zero, not {max_tokens!r}")
        if overflow_threshold is not None and not 0 < overflow_threshold <= 1:
            raise ConfigError(f"overflow_threshold must be in (0, 1], not {overflow_threshold!r}")
        policy_for(strategy)  # refuses what is no strategy now, not at the first overflow
        self.max_tokens, self.strategy, self.format = max_tokens, strategy, format
        self.overflow_policy = OverflowPolicy(overflow_policy)
        self.overflow_threshold = overflow_threshold
        self.tools: list[Any] = list(tools)
        self.blocks: dict[str, MemoryBlock] = {}
        self._profile = profile = profile_of("", model) if model else Profile(scale=1.0)
        self.tokenizer = Tokenizer(profile.encoder if tokenizer is None else _counting(tokenizer))
        self._scale = profile.scale if tokenizer is None else 1.0
        self._lead: tuple[object, tuple[Message, ...]] = None, ()
        self._history, self._added = History(), 0
        self._sent: View | None = None  # the newest view, until anything is added

    # Messages

    def add_message(self, message: Any) -> None:
        """Add a dict, or a message object from the SDK."""
        self.add_messages([message])

    def add_messages(self, messages: Iterable[Any]) -> None:
        """Add all of them or, if one is malformed, none."""
        acts_now = self.overflow_policy in (OverflowPolicy.WARN, OverflowPolicy.ERROR)
        was_near = acts_now and self.is_near_overflow()
        read = formats.read(messages, self.format, self._added)
        _check_results_have_ids(read, self._history.pending)
        for index, message in read:
            if isinstance(message, AIMessage) and message.signed and self._sent:
                message = replace(message, prefix=self._sent.fingerprint)
            self._history.apply(message)
            self._added, self._sent = index + 1, None
        if self.overflow_policy is OverflowPolicy.ERROR:
            self._refuse_overflow()
        elif acts_now and not was_near and self.is_near_overflow():
            usage = f"{self.token_count:,} of {self.max_tokens:,} tokens"
            warnings.warn(f"the context holds {usage}", ContextWarning, stacklevel=3)

    @property
    def messages(self) -> list[Json]:
        """Everything that was added, whether or not the model still sees it."""
        return formats.to_dicts(self._history.messages.values(), self.format)

    def pop_message(self, index: int = -1) -> Json:
        message = list(self._history.messages.values())[index]
        self._history.apply(Removed((message.id,)))
        self._sent = None
        popped: Json = formats.to_dicts([message], self.format)[0]
        return popped

    def clear(self) -> None:
        """Forget the messages. The blocks stay."""
        self._history, self._added, self._sent = History(), 0, None

    # The request

    def get_view(self) -> list[Message]:
        """The next request as message objects, whatever the format."""
        if self.overflow_policy is OverflowPolicy.ERROR:
            self._refuse_overflow()
        self._sent = self._view()
        return list(self._sent.messages)

    def get_context(self) -> list[Any]:
        """The messages of the next request. In Anthropic's format, send `system` with them."""
        messages: Iterable[Message] = self.get_view()
        if self.format == "anthropic":
            messages = (message for message in messages if message.role != "system")
        return formats.to_dicts(messages, self.format)

    @property
    def system(self) -> str:
        """The blocks and system messages as one text, for Anthropic's `system` parameter."""
        return "\n\n".join(m.content for m in self._view().messages if m.role == "system")

    def compress(self) -> None:
        """Apply the strategy now."""
        self._engine().compact(self._budget())

    @property
    def token_count(self) -> int:
        """The size of the next request."""
        budget = self._budget()
        if self._fits_itself:
            return math.ceil(self._view().tokens * self._scale)
        fixed = budget.schema_tokens + budget.counter.count(budget.lead)
        return math.ceil((fixed + self._history.tally.tokens(budget.counter)) * self._scale)

    @property
    def usage_percent(self) -> float:
        return 100 * self.token_count / self.max_tokens

    def is_near_overflow(self, threshold: float | None = None) -> bool:
        return self.token_count >= self.max_tokens * (threshold or self.overflow_threshold or _NEAR)

    # Recall

    @property
    def recall_tool(self) -> Json:
        """The definition to offer the model. Answer its calls with `recall(**arguments)`."""
        return recall.definition(self.format)

    def recall(self, id: str | None = None, **arguments: Any) -> str:
        """Read a message by `id` and `lines`, or search by `query`; `page` turns the page.

        A mistake is answered in words too, since it is the model that makes it.
        """
        block = self.blocks.get(str(id))
        history = History([block.message]) if block else self._history
        return recall.answer(history, self._budget(), {"id": id, **arguments})

    # Blocks

    def add_block(self, block: MemoryBlock) -> None:
        block.check(block.content, self.tokenizer)
        self.blocks[block.name] = block

    def get_block(self, name: str) -> MemoryBlock | None:
        return self.blocks.get(name)

    def update_block(self, name: str, content: str) -> None:
        if name not in self.blocks:
            raise KeyError(f"there is no block {name!r}; add_block() makes one")
        self.blocks[name].check(content, self.tokenizer)
        self.blocks[name].update(content)

    def remove_block(self, name: str) -> MemoryBlock | None:
        return self.blocks.pop(name, None)

    @property
    def _fits_itself(self) -> bool:
        return self.overflow_policy in (OverflowPolicy.COMPRESS, OverflowPolicy.TRUNCATE)

    def _view(self) -> View:
        engine, budget = self._engine(), self._budget()
        if self._fits_itself:
            return engine.view(budget)
        return engine.view_of(self._history.tally, budget)

    def _engine(self) -> Engine:
        strategy = getattr(self.blocks.get(CONVERSATION), "strategy", None) or self.strategy
        if self.overflow_policy is OverflowPolicy.TRUNCATE:
            strategy = SlidingWindowStrategy(keep_recent=None)
        return Engine(self._history, policy_for(strategy), self._history.apply)

    def _budget(self) -> Budget:
        tokens = int(self.max_tokens * (self.overflow_threshold or 1))
        state = (
            tokens,
            [(b.name, b.content, b.max_tokens, b.priority) for b in self.blocks.values()],
        )
        if state != self._lead[0]:
            self._lead = (
                state,
                lead_of(self.blocks.values(), int(tokens / self._scale), self.tokenizer),
            )
        schemas = to_json(self.tools).decode() if self.tools else ""
        budget = Budget(
            tokens, self.tokenizer, self._scale, self._lead[1], schemas, profile=self._profile
        )
        if limit := getattr(self.blocks.get(CONVERSATION), "max_tokens", None):
            return replace(budget, tokens=min(tokens, limit + int(budget.fixed * self._scale)))
        return budget

    def _refuse_overflow(self) -> None:
        if (size := self.token_count) > (limit := self._budget().tokens):
            raise BudgetError(
                f"the context holds {size:,} tokens, over its limit of {limit:,}; "
                "call compress() or pop_message()"
            )


def _check_results_have_ids(read: list[tuple[int, Message]], calls: Sequence[ToolCall]) -> None:
    """Without one, a result would be set apart, and the model told that its call had none."""
    for index, message in read:
        if not isinstance(message, ToolMessage):
            calls = calls_of(message)
        elif calls and not message.tool_call_id and all(call.id for call in calls):
            raise MessageError(f"message {index}: tool_call_id is missing")


def _counting(tokenizer: Any) -> Callable[[str], int]:
    function = (
        getattr(tokenizer, "count_tokens", None)
        or getattr(tokenizer, "encode_ordinary", None)
        or getattr(tokenizer, "encode", tokenizer)
    )
    if isinstance(tokenizer, str) or not callable(function):
        raise ConfigError("tokenizer must be a function of text, or have count_tokens or encode")

    def count(text: str) -> int:
        counted = function(text)
        return len(counted) if hasattr(counted, "__len__") else math.ceil(counted)

    return count
