"""Decides which messages to shorten, and by how much: new results, and turns that must stay."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import TypeVar

from msgspec.structs import replace

from longthread.context.budget import Budget
from longthread.context.entries import Decision, Shortened
from longthread.context.excerpts.reuse import Focus
from longthread.context.history import History
from longthread.context.json_layout import laid_out
from longthread.context.pins import Pins
from longthread.context.recall import is_page
from longthread.context.short_forms import shortened, stub_of
from longthread.context.turn import Turn, is_pinned, is_verbatim, sendable
from longthread.errors import BudgetError, ContextWarning
from longthread.messages import (
    AIMessage,
    Message,
    TokenCalculator,
    ToolMessage,
    upper_bound,
)
from longthread.text import one_line, without_colour

# A new result of up to this share of the budget arrives whole, as the model may have to quote it.
_RESULT_SHARE = 1 / 4
# The results of one reply have this share together, which leaves half for the rest of the view.
_BATCH_SHARE = 1 / 2
# A user's text that must be cut leaves room for a result, or the next request would cut it again.
_USER_TEXT_SHARE = 1 - _RESULT_SHARE

T = TypeVar("T")


def admit_results(history: History, budget: Budget) -> Iterator[Shortened]:
    """Lay out the results that the model has yet to see, and excerpt those that are too large."""
    turn = next((t for t in reversed(history.live) if t.head.role != "user"), None)
    if turn is None or turn.results_checked:
        return
    results = []
    for call, result in turn.calls_and_results:
        if not result or result.pinned or result.id in history.hidden or is_page(call, result):
            continue
        results.append(result)
        if result.id not in turn.forms and (text := _on_arrival(result)) != result.content:
            yield Shortened(result.with_text(text), lossless=True)
    if not budget.surely_holds(sum(upper_bound(history.form(r)) for r in results), _RESULT_SHARE):
        # The shares are for what the results say, so each message's overhead comes on top.
        overheads = budget.counter.counts(r.with_text("", keep_media=False) for r in results)
        batch = int(budget.limit * _BATCH_SHARE) + sum(overheads)
        each = int(budget.limit * _RESULT_SHARE) + max(overheads, default=0)
        yield from _shorten_together(history, results, batch, budget.counter, each)
    turn.results_checked = True


def _on_arrival(result: ToolMessage) -> str:
    text = without_colour(result.content)
    return laid_out(text) if result.structured else text


def restore_user_text(history: History, budget: Budget) -> Iterator[Shortened]:
    """Give back the user's pinned words that a smaller budget cut, once they fit with ease."""
    for turn in Pins().of_user(history):
        form, counter = turn.form(turn.head), budget.counter
        if form is not turn.head and form != turn.head and turn.id not in history.edits:
            size = history.tally.tokens(counter) + counter.count_message(turn.head)
            if size <= budget.room * _USER_TEXT_SHARE:
                yield Shortened(turn.head, lossless=True)


def fit_required(
    history: History, turns: Set[Turn], budget: Budget, room: int
) -> Iterator[Decision]:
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
    cuttable = [message for message in visible if not is_verbatim(message)]
    results, replies, from_user = (
        [m for m in cuttable if m.role == r] for r in ("tool", "assistant", "user")
    )

    def size(messages: list[Message]) -> int:
        return counter.count(map(history.form, messages))

    def most_saved(messages: list[Message]) -> int:
        sizes = (counter.count_message(history.form(message)) for message in messages)
        least = (counter.count_message(stub_of(message)) for message in messages)
        return sum(max(0, now - stub) for now, stub in zip(sizes, least, strict=True))

    if excess() > most_saved(cuttable):
        if any(turn.head.role == "assistant" and not is_pinned(turn) for turn in ordered):
            return  # The newest turn can still go into the digest.
        raise _too_large(budget, list(filter(is_verbatim, visible)))
    if excess() > most_saved(results + replies) or any(
        history.form(m) != sendable(m) for m in from_user
    ):
        # The user's text cannot be whole, so new results may have up to half of its room.
        shared = size(cuttable) - excess()
        least = size(results + replies) - most_saved(results + replies)
        allowance = shared - max(least, min(size(results + replies), int(shared * _BATCH_SHARE)))
        if allowance < size(from_user):
            yield from _cut_user_text(history, from_user, int(allowance * _USER_TEXT_SHARE), budget)
    # The largest give way first. A reply that is cut loses its thinking, so those with any go last.
    with_thinking = list(filter(_has_thinking, replies))
    for messages in (results + [m for m in replies if not _has_thinking(m)], with_thinking):
        if excess() > 0:
            yield from _shorten_together(history, messages, size(messages) - excess(), counter)


def _has_thinking(message: Message) -> bool:
    return isinstance(message, AIMessage) and bool(
        message.signed or message.items or message.reasoning
    )


def _cut_user_text(
    history: History, from_user: Sequence[Message], allowance: int, budget: Budget
) -> Iterator[Shortened]:
    for decision in _shorten_together(history, from_user, allowance, budget.counter):
        warnings.warn(
            f"the user's message {decision.form.id} does not fit the budget of "
            f"{budget.tokens:,} tokens, so the model sees an excerpt of it",
            ContextWarning,
            stacklevel=2,
        )
        yield decision


def _shorten_together(
    history: History,
    messages: Sequence[Message],
    room: int,
    counter: TokenCalculator,
    each: float = math.inf,
) -> Iterator[Shortened]:
    """Fit messages into one room. Each decision must be applied before the next is asked for."""

    def size(message: Message) -> int:
        return counter.count_message(history.form(message))

    def least(message: Message) -> int:
        return counter.count_message(stub_of(message))

    for message, share in equal_shares(messages, room, size, least, each):
        uncut = history.edits.get(message.id, message)
        yield Shortened(shortened(uncut, share, counter, Focus(history)))


def equal_shares(
    items: Iterable[T],
    room: int,
    size: Callable[[T], int],
    least: Callable[[T], int] = lambda _: 0,
    most: float = math.inf,
) -> Iterator[tuple[T, int]]:
    """Divide a room so that small items stay whole and the others get equal shares.

    Yields each item that has to shrink with its share, the smallest first. The item is then
    measured again, so what it leaves unused goes to the larger ones.

    Args:
        least: The size that an item gets however small the room is.
        most: The size that no item exceeds however large the room is.
    """
    items = sorted(items, key=size)
    floors = [min(size(item), least(item)) for item in items]
    spare = max(0, room - sum(floors))
    for index, (item, floor) in enumerate(zip(items, floors, strict=True)):
        share = int(min(floor + spare // (len(items) - index), max(floor, most)))
        if size(item) > share:
            yield item, share
        spare -= size(item) - floor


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
