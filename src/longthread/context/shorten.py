"""Shortens single messages: new results as they arrive, and whatever else must give way."""

from __future__ import annotations

import math
import warnings
from bisect import bisect
from collections.abc import Iterator, Sequence, Set

from msgspec.structs import replace

from longthread.context.budget import Budget
from longthread.context.entries import Decision, Shortened, left_out
from longthread.context.excerpts.excerpt import excerpt
from longthread.context.excerpts.layout import tightened
from longthread.context.excerpts.pieces import written
from longthread.context.excerpts.reuse import Focus
from longthread.context.history import History
from longthread.context.recall import is_page
from longthread.context.turn import Turn, is_pinned, is_verbatim, sendable
from longthread.errors import BudgetError, ContextWarning
from longthread.messages import (
    AIMessage,
    Message,
    TokenCalculator,
    ToolCall,
    ToolMessage,
    upper_bound,
)
from longthread.text import one_line, without_colour

# Of the budget. Up to these sizes new results arrive whole, as the model may have to quote them.
_RESULT_SHARE, _BATCH_SHARE = 1 / 4, 1 / 2
# A user's text that must be cut leaves room for a result, or the next step would cut it again.
_ASK_SHARE = 1 - _RESULT_SHARE
_NARROWEST = 16  # characters of an argument; a mark in its place would be no shorter


def admit(history: History, budget: Budget) -> Iterator[Shortened]:
    """Tighten the results that the model has yet to see, and excerpt those that are too large."""
    turn = next((t for t in reversed(history.live) if t.head.role != "user"), None)
    if turn is None or turn.admitted:
        return
    results = []
    for call, result in turn.steps:
        if not result or result.pinned or result.id in history.hidden or is_page(call, result):
            continue
        results.append(result)
        if result.id not in turn.forms and (text := _on_arrival(result)) != result.content:
            yield Shortened(result.with_text(text), lossless=True)
    if not budget.surely_holds(sum(upper_bound(history.form(r)) for r in results), _RESULT_SHARE):
        # The shares are for what the results say, so their frames come on top.
        frames = budget.counter.counts(r.with_text("", keep_media=False) for r in results)
        batch = int(budget.limit * _BATCH_SHARE) + sum(frames)
        each = int(budget.limit * _RESULT_SHARE) + max(frames, default=0)
        yield from _share(history, results, batch, budget.counter, each)
    turn.admitted = True


def _on_arrival(result: ToolMessage) -> str:
    text = without_colour(result.content)
    return tightened(text) if result.structured else text


def regrow(history: History, budget: Budget) -> Iterator[Shortened]:
    """Give back the user's pinned words that a smaller budget cut, once they fit with ease."""
    for turn in history.user_turns[:1] + history.user_turns[-1:]:
        form, counter = turn.form(turn.head), budget.counter
        if form is not turn.head and form != turn.head and turn.id not in history.edits:
            size = history.tally.tokens(counter) + counter.count_message(turn.head)
            if size <= budget.room * _ASK_SHARE:
                yield Shortened(turn.head, lossless=True)


def squeeze(history: History, turns: Set[Turn], budget: Budget, room: int) -> Iterator[Decision]:
    """Fit the turns that must stay. Memories give way, then results, calls and the user's text.

    Raises:
        BudgetError: What may not be shortened is too large.
    """
    counter = budget.counter

    def excess() -> int:
        return sum(turn.tokens(counter) for turn in turns) - room

    if excess() <= 0:
        return
    ordered = [turn for turn in history.live if turn in turns]
    for turn in ordered:
        if (recalled := history.recalled.get(turn.id)) and recalled.memories and excess() > 0:
            yield replace(recalled, heading="", memories=())
    visible = [m for turn in ordered for m in turn.messages if m.id not in history.hidden]
    loose = [message for message in visible if not is_verbatim(message)]
    results, replies, asks = (
        [m for m in loose if m.role == r] for r in ("tool", "assistant", "user")
    )

    def size(messages: list[Message]) -> int:
        return counter.count(map(history.form, messages))

    def slack(messages: list[Message]) -> int:
        sizes = (counter.count_message(history.form(message)) for message in messages)
        least = (counter.count_message(_stub(message)) for message in messages)
        return sum(max(0, now - stub) for now, stub in zip(sizes, least, strict=True))

    if excess() > slack(loose):
        if any(turn.head.role == "assistant" and not is_pinned(turn) for turn in ordered):
            return  # the newest turn can still go into the digest
        raise _too_large(budget, list(filter(is_verbatim, visible)))
    if excess() > slack(results + replies) or any(history.form(m) != sendable(m) for m in asks):
        # The user's text cannot be whole, so new results may have up to half of its room.
        shared = size(loose) - excess()
        least = size(results + replies) - slack(results + replies)
        allowance = shared - max(least, min(size(results + replies), int(shared * _BATCH_SHARE)))
        if allowance < size(asks):
            yield from _cut_asks(history, asks, int(allowance * _ASK_SHARE), budget)
    # The largest give way first. A reply that is cut loses its thinking, so those with any go last.
    thoughtful = list(filter(_has_thinking, replies))
    for messages in (results + [m for m in replies if not _has_thinking(m)], thoughtful):
        if excess() > 0:
            yield from _share(history, messages, size(messages) - excess(), counter)


def _has_thinking(message: Message) -> bool:
    return isinstance(message, AIMessage) and bool(
        message.signed or message.items or message.reasoning
    )


def _cut_asks(
    history: History, asks: Sequence[Message], allowance: int, budget: Budget
) -> Iterator[Shortened]:
    for decision in _share(history, asks, allowance, budget.counter):
        warnings.warn(
            f"the user's message {decision.form.id} does not fit the budget of "
            f"{budget.tokens:,} tokens, so the model sees an excerpt of it",
            ContextWarning,
            stacklevel=2,
        )
        yield decision


def _share(
    history: History,
    messages: Sequence[Message],
    allowance: int,
    counter: TokenCalculator,
    each: float = math.inf,
) -> Iterator[Shortened]:
    """Fit messages into one allowance: the small ones stay whole and the rest share equally."""
    sized = sorted((counter.count_message(history.form(m)), i) for i, m in enumerate(messages))
    floors = [min(size, counter.count_message(_stub(messages[i]))) for size, i in sized]
    spare = max(0, allowance - sum(floors))
    for place, ((size, index), floor) in enumerate(zip(sized, floors, strict=True)):
        share = int(min(floor + spare // (len(sized) - place), max(floor, each)))
        if size > share:
            message = history.edits.get(messages[index].id, messages[index])
            form = _shortened(message, share, counter, Focus(history))
            size = counter.count_message(form)
            yield Shortened(form)
        spare -= size - floor


def _shortened(message: Message, tokens: int, counter: TokenCalculator, focus: Focus) -> Message:
    """The fullest form of a message that is within `tokens`, or else its stub."""
    form: Message
    if isinstance(message, AIMessage) and message.tool_calls:
        widths = range(_NARROWEST, max(_NARROWEST + 1, tokens * 8))
        fitting = bisect(widths, tokens, key=lambda w: counter.count_message(_clipped(message, w)))
        form = _clipped(message, widths[max(0, fitting - 1)])
    else:
        text_room = tokens - counter.count_message(message.with_text(""))
        keep_media = text_room >= min(tokens // 4, counter.count_tokens(message.content))
        loses_media = message.media and not keep_media
        mark = left_out(f"attachments of {message.id}") + "\n" if loses_media else ""
        text_room = tokens - counter.count_message(message.with_text(mark, keep_media=keep_media))
        text = mark + excerpt(message, text_room, counter, focus)
        form = message.with_text(text, keep_media=keep_media)
    return form if counter.count_message(form) <= tokens else _stub(message)


def _clipped(reply: AIMessage, width: int) -> AIMessage:
    """A reply whose text and arguments each have at most `width` characters."""

    def clip(text: str) -> str:
        return text if len(text) <= width else f"{text[:width]}[… rest of {reply.id} left out]"

    def clip_call(call: ToolCall) -> ToolCall:
        if len(call.arguments) <= width or call.malformed:
            return call
        long = {key: clip(text) for key, text in written(call).items() if len(text) > width}
        args = call.args | long
        return replace(call, args=args, raw=None)

    return _with_calls(reply, clip(reply.content), tuple(map(clip_call, reply.tool_calls)))


def _stub(message: Message) -> Message:
    mark = left_out(message.id)
    if isinstance(message, AIMessage):
        calls = tuple(replace(call, args={}, raw=None) for call in message.tool_calls)
        return _with_calls(message, mark, calls)
    return message.with_text(mark, keep_media=False)


def _with_calls(reply: AIMessage, text: str, calls: tuple[ToolCall, ...]) -> AIMessage:
    """Its thinking goes too, which may be far larger than its text."""
    calls = tuple(replace(call, extra={}) for call in calls) if reply.usage.output_tokens else calls
    return AIMessage(
        text, id=reply.id, name=reply.name, tool_calls=calls, model=reply.model, api=reply.api
    )


def _too_large(budget: Budget, kept: list[Message]) -> BudgetError:
    messages = [*budget.system, *kept]
    sizes = {
        "the system text": budget.counter.count(m for m in messages if m.role == "system"),
        "the tool schemas": budget.schema_tokens,
    } | {
        f"the pinned message {m.id} ({one_line(m.content, 30)!r})": budget.counter.count_message(m)
        for m in messages
        if m.role != "system"
    }
    largest = sorted(sizes.items(), key=lambda item: -item[1])[:3]
    named = " and ".join(
        f"{name} ({size * budget.scale:,.0f} tokens)" for name, size in largest if size
    )
    return BudgetError(
        f"a budget of {budget.tokens:,} tokens leaves no room for the conversation"
        + (f" beside {named}; shorten that or raise the budget" if named else "; raise it")
    )
