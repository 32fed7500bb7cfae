"""The context engine for a loop that you write yourself, on a provider's own SDK."""

from __future__ import annotations

import enum
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from longthread.compression.blocks import CONVERSATION, MemoryBlock, as_messages
from longthread.context import recall
from longthread.context.digest import DigestStrategy
from longthread.context.engine import Policy
from longthread.context.history import History
from longthread.context.strategies.base import as_strategy
from longthread.context.strategies.custom import CompressionStrategy, Tokenizer
from longthread.context.strategies.dropping import SlidingWindowStrategy
from longthread.context.view import View
from longthread.encoding import to_json
from longthread.errors import (
    BadRequestError,
    BudgetError,
    ConfigError,
    ContextWarning,
    MessageError,
)
from longthread.messages import Json, Message, ToolCall, ToolMessage, calls_of
from longthread.profiles import profile_of
from longthread.thread.budgeting import NamedModel, Preamble
from longthread.thread.fitter import Fitter, Fitting
from longthread.thread.follower import Follower
from longthread.validation import PositiveInt, Ratio, check_value, checked
from longthread.wire import dicts
from longthread.wire.failures import from_sdk
from longthread.wire.registry import codec_named, format_for_dicts

# By default a warning comes at this share of the budget, while there is still room to act.
_NEAR_OVERFLOW_SHARE = 0.9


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

    @checked(skip=("strategy", "overflow_policy"))
    def __init__(
        self,
        max_tokens: PositiveInt = 8_000,
        strategy: CompressionStrategy | DigestStrategy | None = None,
        overflow_policy: OverflowPolicy | str = OverflowPolicy.COMPRESS,
        overflow_threshold: Ratio | None = None,
        model: str | None = None,
        tokenizer: Any = None,
        *,
        format: str = dicts.DEFAULT_FORMAT,
        tools: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        codec_named(format)
        as_strategy(strategy)  # refuses what is no strategy now, not at the first overflow
        self.max_tokens, self.strategy, self.format = max_tokens, strategy, format
        self.overflow_policy = OverflowPolicy(
            check_value("overflow_policy", overflow_policy, OverflowPolicy)
        )
        self.overflow_threshold = overflow_threshold
        self.tools: list[Any] = list(tools)
        self.blocks: dict[str, MemoryBlock] = {}
        profile = profile_of("", model or "")
        self.tokenizer = Tokenizer(profile.encoder if tokenizer is None else _counting(tokenizer))
        if tokenizer is not None or not model:  # There is no reason for a margin.
            profile = replace(profile, scale=1.0)
        self._fitter = Fitter(NamedModel(model or ""), profile)
        self._blocks_shown: tuple[object, tuple[Message, ...]] = None, ()
        self._follower, self._added = Follower(), 0
        self._retrying: Fitting | None = None

    # Messages

    def add_message(self, message: Any) -> None:
        """Add a dict, or an object from the SDK. A whole response also corrects the counts."""
        self.add_messages([message])

    def add_messages(self, messages: Iterable[Any]) -> None:
        """Add all of them or, if one is malformed, none."""
        acts_now = self.overflow_policy in (OverflowPolicy.WARN, OverflowPolicy.ERROR)
        was_near = acts_now and self.is_near_overflow()
        read = dicts.read(messages, self.format, self._added)
        _check_results_have_ids(read, self._history.pending)
        for index, message in read:
            self._follower.add(message)
            self._added, self._retrying = index + 1, None
        if self.overflow_policy is OverflowPolicy.ERROR:
            self._refuse_overflow()
        elif acts_now and not was_near and self.is_near_overflow():
            usage = f"{self.token_count:,} of {self.max_tokens:,} tokens"
            warnings.warn(f"the context holds {usage}", ContextWarning, stacklevel=3)

    @property
    def messages(self) -> list[Json]:
        """Everything that was added, whether or not the model still sees it."""
        return dicts.to_dicts(self._history.messages.values(), self.format)

    def pop_message(self, index: int = -1) -> Json:
        message = list(self._history.messages.values())[index]
        self._follower.remove(message)
        self._retrying = None
        popped: Json = dicts.to_dicts([message], self.format)[0]
        return popped

    def clear(self) -> None:
        """Forget the messages. The blocks stay."""
        self._follower, self._added, self._retrying = Follower(), 0, None

    # The request

    def get_view(self) -> list[Message]:
        """The next request as message objects, whatever the format."""
        if self.overflow_policy is OverflowPolicy.ERROR:
            self._refuse_overflow()
        fitting = self._fitting()
        view, self._follower.pending_request = self._view(fitting), fitting
        return list(view.messages)

    def get_context(self) -> list[Any]:
        """The messages of the next request. In Anthropic's format, send `system` with them."""
        messages: Iterable[Message] = self.get_view()
        if codec_named(self.format).system_field:
            messages = (message for message in messages if message.role != "system")
        return dicts.to_dicts(messages, self.format)

    @property
    def system(self) -> str:
        """The blocks and system messages as one text, for Anthropic's `system` parameter."""
        return "\n\n".join(
            m.content for m in self._view(self._fitting()).messages if m.role == "system"
        )

    def back_off(self, error: Exception) -> bool:
        """After the provider refused a request, make the next one smaller, if that may help.

        Args:
            error: The SDK's exception. If this returns False, raise it.
        """
        failure, refused = from_sdk(error), self._follower.pending_request
        if not (self._fits_itself and refused and isinstance(failure, BadRequestError)):
            return False
        self._retrying = refused if refused.retry(failure) else None
        return self._retrying is not None

    def compress(self) -> None:
        """Apply the strategy now."""
        fitting = self._fitting()
        fitting.engine.compact(fitting.budget)

    @property
    def token_count(self) -> int:
        """The size of the next request."""
        fitting = self._fitting()
        budget = fitting.budget
        if self._fits_itself:
            return math.ceil(self._view(fitting).tokens * budget.scale)
        fixed = budget.schema_tokens + budget.counter.count(budget.system)
        return math.ceil((fixed + self._history.tally.tokens(budget.counter)) * budget.scale)

    @property
    def usage_percent(self) -> float:
        return 100 * self.token_count / self.max_tokens

    def is_near_overflow(self, threshold: float | None = None) -> bool:
        return self.token_count >= self.max_tokens * (
            threshold or self.overflow_threshold or _NEAR_OVERFLOW_SHARE
        )

    # Recall

    @property
    def recall_tool(self) -> Json:
        """The definition to offer the model. Answer its calls with `recall(**arguments)`."""
        tool: Json = msgspec.to_builtins(format_for_dicts(self.format).request.tool(recall.spec()))
        return tool

    def recall(self, id: str | None = None, **arguments: Any) -> str:
        """Read a message by `id` and `lines`, or search by `query`; `page` turns the page.

        A mistake is answered in words too, since it is the model that makes it.
        """
        block = self.blocks.get(id) if isinstance(id, str) else None
        history = History([block.message]) if block else self._history
        return recall.answer(history, self._fitting().budget, {"id": id, **arguments})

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

    @property
    def _history(self) -> History:
        return self._follower.log.history

    def _view(self, fitting: Fitting) -> View:
        return fitting.view() if self._fits_itself else fitting.whole_view()

    def _fitting(self) -> Fitting:
        log, conversation = self._follower.log, self.blocks.get(CONVERSATION)
        strategy = (conversation and conversation.strategy) or self.strategy
        if self.overflow_policy is OverflowPolicy.TRUNCATE:
            strategy = SlidingWindowStrategy(keep_recent=None)
        tokens = int(self.max_tokens * (self.overflow_threshold or 1))
        policy = Policy(as_strategy(strategy), max_tokens=tokens, counter=self.tokenizer)
        schemas = to_json(self.tools).decode() if self.tools else ""
        preamble = Preamble(self._block_messages(tokens), schemas, for_reply=False)
        if conversation and conversation.max_tokens:
            budget = self._fitter.budget(log, policy, preamble)
            limit = conversation.max_tokens + int(budget.fixed * budget.scale)
            policy = replace(policy, max_tokens=min(tokens, limit))
        if self._retrying and self._retrying.was_begun_with(policy.max_tokens, preamble):
            return self._retrying
        return self._fitter.begin(log, policy, preamble)

    def _block_messages(self, tokens: int) -> tuple[Message, ...]:
        blocks = self.blocks.values()
        state = tokens, [(b.name, b.content, b.max_tokens, b.priority) for b in blocks]
        if state != self._blocks_shown[0]:
            room = int(tokens / self._fitter.profile.scale)
            self._blocks_shown = state, as_messages(blocks, room, self.tokenizer)
        return self._blocks_shown[1]

    def _refuse_overflow(self) -> None:
        if (size := self.token_count) > (limit := self._fitting().budget.tokens):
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
