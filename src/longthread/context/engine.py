"""The context engine: decides what gives way so that each request fits. It does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from longthread import tracing
from longthread.context.budget import Budget
from longthread.context.digest import DigestStrategy
from longthread.context.entries import Compacted, Decision
from longthread.context.hide_rules import ToolResultHideRule, hidings
from longthread.context.history import History
from longthread.context.images import limit_images
from longthread.context.overflow import Overflow, Strategy, newest_that_fit
from longthread.context.shorten import admit, regrow, squeeze
from longthread.context.tally import Tally
from longthread.context.turn import Turn
from longthread.context.view import View, assemble, drop_stale_thinking
from longthread.messages import TokenCalculator

# What a digest needs at the least, to say which messages it stands for.
_MARKER_TOKENS = 32


class Policy(Struct, frozen=True):
    """How one conversation wants to be shrunk.

    Attributes:
        fill: The share of the free room that a strategy which drops turns is to leave filled.
        max_tokens: The budget, if one was asked for.
        sliding_tokens: Let the oldest turns slide out of this budget; compact only if that fails.
        max_messages: The same, in messages.
        counter: What to count with, if not the encoding that is nearest to the model's.
        shortens_on_arrival: False leaves large results whole until the first overflow.
    """

    strategy: Strategy = DigestStrategy()
    fill: float = 0.6
    max_tokens: int | None = None
    sliding_tokens: int | None = None
    max_messages: int | None = None
    hide_rules: Sequence[ToolResultHideRule] = ()
    persist_hides: bool = False
    counter: TokenCalculator | None = None
    shortens_on_arrival: bool = True


class Engine:
    """Turns a history into views. `record` must log each decision and apply it to the history."""

    def __init__(
        self, history: History, policy: Policy, record: Callable[[Decision], None]
    ) -> None:
        self.history = history
        self.policy = policy
        self._record = record

    def view(self, budget: Budget, note: str = "") -> View:
        """A valid request within the budget. `note` joins the digest, if one is written now."""
        window = self._window(budget)
        if not fits(window, budget):
            self.compact(budget, note)
            window = self._window(budget)
        return self.view_of(window, budget)

    def view_of(self, window: Tally, budget: Budget) -> View:
        history, counter = self.history, budget.counter
        messages = assemble(window, budget)
        changes_images = history.has_media and limit_images(messages, budget.profile)
        if history.signed and budget.profile.binds_thinking:
            uncut = not history.altered and len(window.turns) == len(history.turns)
            drop_stale_thinking(messages, budget, uncut=uncut)
        bound, counted, thinking = budget.fixed_bound + window.bound, None, 0
        if budget.surely_holds(bound):
            pass
        elif history.has_media or history.has_thinking:  # which the view may hold less of
            counted = budget.fixed - counter.count(budget.system) + counter.count(messages)
            thinking = sum(map(counter.count_thinking, messages))
        else:
            counted = budget.fixed + window.tokens(counter)
        return View(messages, budget, bound, counted, thinking, changes_images)

    def overflows(self, budget: Budget) -> bool:
        """Whether the next view has to compact."""
        return not fits(self._window(budget), budget)

    def would_omit(self, budget: Budget) -> bool:
        """Whether the next view leaves anything out."""
        window = self._window(budget)
        return self.history.omits or window is not self.history.tally or not fits(window, budget)

    def can_compact(self, budget: Budget) -> bool:
        """Whether `compact` would change the view."""
        required = self.policy.strategy.pins.required(self.history)
        if _free(required, budget) < 0:
            return True
        return self._select(required, budget, "", set()) != self.history.live

    def _hide(self) -> None:
        if self.policy.hide_rules or self.history.hidden:
            for decision in hidings(
                self.history, self.policy.hide_rules, self.policy.persist_hides
            ):
                self._record(decision)

    def compact(self, budget: Budget, note: str = "") -> bool:
        """Have the strategy shrink the view. Returns whether it did."""
        with tracing.span("compaction", "CHAIN") as span:
            if span:
                span.facts["longthread.tokens_before"] = self.history.tally.tokens(budget.counter)
            shrank = self._compact(budget, note)
            if span:
                span.facts["longthread.tokens_after"] = self.history.tally.tokens(budget.counter)
            return shrank

    def _compact(self, budget: Budget, note: str) -> bool:
        history, pins = self.history, self.policy.strategy.pins
        required = pins.required(history)
        reserve = _MARKER_TOKENS if len(required) < len(history.live) else 0
        if self._squeeze(required, budget, reserve) < reserve:
            # So many calls at once that even their stubs are too much.
            required = pins.required(history, newest=False)
            self._squeeze(required, budget, _MARKER_TOKENS)
        note = note or history.note
        dropped: set[Turn] = set()
        kept = self._select(required, budget, note, dropped)
        if kept == history.live:
            return False
        view = tuple(turn.id if history.is_original(turn) else turn.head for turn in kept)
        with_rules = tuple(turn.id for turn in history.new_turns_with_rules())
        gone = {turn.id for turn in dropped.difference(kept) if history.is_original(turn)}
        self._record(Compacted(view, note, with_rules, tuple(sorted(gone - history.dropped))))
        return True

    def _squeeze(self, required: set[Turn], budget: Budget, reserve: int) -> int:
        """Shorten the required turns until `reserve` is free, if need be. Returns what is free."""
        for decision in squeeze(self.history, required, budget, budget.room - reserve):
            self._record(decision)
        return _free(required, budget)

    def _select(
        self, required: set[Turn], budget: Budget, note: str, dropped: set[Turn]
    ) -> list[Turn]:
        """The strategy's choice, after the gate that makes any choice valid and small enough."""
        live = self.history.live
        if len(required) == len(live):
            return live
        free = _free(required, budget)
        target = int(free * self.policy.fill)
        overflow = Overflow(
            self.history, live, required, free, target, budget, note, self._record, dropped
        )
        proposed = overflow.with_required(self.policy.strategy.select(overflow))
        if overflow.size(proposed) > free:
            proposed = overflow.newest(proposed)
        if live[-1] in required:  # it may still be waiting for results
            proposed = [*(turn for turn in proposed if turn is not live[-1]), live[-1]]
        self._squeeze(required, budget, 0)  # the strategy may have rewritten them
        return newest_that_fit(proposed, required, lambda t: t.tokens(budget.counter), budget.room)

    def _window(self, budget: Budget) -> Tally:
        history, policy = self.history, self.policy
        if policy.shortens_on_arrival or history.omits or not fits(history.tally, budget):
            for decision in admit(history, budget):
                self._record(decision)
        self._hide()
        for decision in regrow(history, budget):
            self._record(decision)
        turns = history.live
        if policy.max_messages is not None:
            room = policy.max_messages - len(budget.system)
            turns = newest_that_fit(
                turns, policy.strategy.pins.required(history), lambda t: len(t.shown), room
            )
        if policy.sliding_tokens:
            room, counter = budget.room, budget.counter
            turns = newest_that_fit(
                turns, policy.strategy.pins.required(history), lambda t: t.tokens(counter), room
            )
        return history.tally if turns is history.live else Tally(turns)


def _free(required: set[Turn], budget: Budget) -> int:
    return budget.room - sum(turn.tokens(budget.counter) for turn in required)


def fits(window: Tally, budget: Budget) -> bool:
    if budget.surely_holds(budget.fixed_bound + window.bound):
        return True
    room = budget.room
    return window.tokens(budget.counter, enough=room) <= room
