"""Shortens single messages: new results as they arrive, and whatever else must give way."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence, Set

from msgspec.structs import replace

from longthread.context.budget import Budget
from longthread.context.entries import Decision, Shortened, left_out
from longthread.context.excerpts.excerpt import excerpt
from longthread.context.excerpts.layout import tightened
from longthread.context.excerpts.reuse import Focus
from longthread.context.history import History
from longthread.context.turn import Turn, is_pinned, is_verbatim
from longthread.errors import BudgetError, ContextWarning
from longthread.messages import AIMessage, Message, TokenCalculator, ToolCall, upper_bound
from longthread.text import one_line

BATCH_SHARE = 1 / 5
# A user's text that must be cut is cut this far, so that the agent has room to work on it.
_ASK_SHARE = 0.6


def admit(history: History, budget: Budget) -> Iterator[Shortened]:
    """Tighten the results that the model has yet to see, and excerpt a batch that is too large."""
    turn = next((t for t in reversed(history.live) if t.lead.role != "user"), None)
    if turn is None or turn.admitted:
        return
    results = []
    for call, result in turn.steps:
        if result and not result.pinned and result.id not in history.hidden:
            results.append(result)
            text = result.content if result.id in turn.forms else tightened(result.content, call)
            if text != result.content:
                yield Shortened(result.with_text(text), lossless=True)
    if not budget.surely_holds(sum(upper_bound(turn.form(r) or r) for r in results), BATCH_SHARE):
        yield from _share(history, results, int(budget.limit * BATCH_SHARE), budget.counter)
    turn.admitted = True


def regrow(history: History, budget: Budget) -> Iterator[Shortened]:
    """Give back the user's pinned words that a smaller budget cut, once they fit with ease."""
    for turn in history.asks[:1] + history.asks[-1:]:
        form, counter = turn.form(turn.lead), budget.counter
        if form is not turn.lead and form != turn.lead:
            size = history.tally.tokens(counter) + counter.count_message(turn.lead)
            if size <= budget.room * _ASK_SHARE:
                yield Shortened(turn.lead, lossless=True)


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
        if any(turn.lead.role == "assistant" and not is_pinned(turn) for turn in ordered):
            return  # the newest turn can still go into the digest
        raise _too_large(budget, list(filter(is_verbatim, visible)))
    if excess() > slack(results + replies):
        needed = size(asks) - excess() + slack(results + replies)
        yield from _cut_asks(history, asks, int(needed * _ASK_SHARE), budget)
    for messages in (results, replies):
        if excess() > 0:
            yield from _share(history, messages, size(messages) - excess(), counter)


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
    history: History, messages: Sequence[Message], allowance: int, counter: TokenCalculator
) -> Iterator[Shortened]:
    """Fit messages into one allowance: the small ones stay whole and the rest share equally."""
    sized = sorted((counter.count_message(history.form(m)), i) for i, m in enumerate(messages))
    floors = [min(size, counter.count_message(_stub(messages[i]))) for size, i in sized]
    spare = max(0, allowance - sum(floors))
    for place, ((size, index), floor) in enumerate(zip(sized, floors, strict=True)):
        share = floor + spare // (len(sized) - place)
        if size > share:
            form = _shortened(messages[index], share, counter, Focus(history))
            size = counter.count_message(form)
            yield Shortened(form)
        spare -= size - floor


def _shortened(message: Message, tokens: int, counter: TokenCalculator, focus: Focus) -> Message:
    """The fullest form of a message that is within `tokens`, or else its stub."""
    form: Message
    if isinstance(message, AIMessage) and message.tool_calls:
        width = tokens * 4
        while counter.count_message(form := _clipped(message, width)) > tokens and width > 16:
            width = width * 2 // 3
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
        if len(call.arguments) <= width:
            return call
        args = {
            key: clip(text) if len(text := str(value)) > width else value
            for key, value in call.args.items()
        }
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
    messages = [*budget.lead, *kept]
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
