"""The context engine: decides what to drop or shorten so that each request fits. It does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from longthread import tracing
from longthread.context.budget import Budget
from longthread.context.digest import DigestStrategy
from longthread.context.entries import Compacted, Decision
from longthread.context.hide_rules import ToolResultHideRule, hide_decisions
from longthread.context.history import History
from longthread.context.images import limit_images
from longthread.context.overflow import Overflow, Strategy, newest_that_fit
from longthread.context.shorten import admit_results, fit_required, restore_user_text
from longthread.context.tally import Tally
from longthread.context.turn import Turn
from longthread.context.view import View, assemble, drop_stale_thinking
from longthread.messages import TokenCalculator

# A digest needs at least this much, to say which messages it replaces.
_DIGEST_MARK_TOKENS = 32
# Each compaction costs the provider's cache, so it frees enough room to make the next one rare.
_DEFAULT_FILL = 0.6


class Policy(Struct, frozen=True):
    """The settings by which one conversation is shrunk.

    Attributes:
        fill: The share of the free room that a strategy which drops turns is to leave filled.
        max_tokens: The budget, if the user set one.
        sliding_tokens: Let the oldest turns slide out of this budget; compact only if that fails.
        max_messages: The same, in messages.
        counter: What to count with, if not the encoding that is nearest to the model's.
        shortens_on_arrival: False leaves large results whole until the first overflow.
    """

    strategy: Strategy = DigestStrategy()
    fill: float = _DEFAULT_FILL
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
        tally = self._next_turns(budget)
        if not fits(tally, budget):
            self.compact(budget, note)
            tally = self._next_turns(budget)
        return self.view_of(tally, budget)

    def view_of(self, tally: Tally, budget: Budget) -> View:
        history, counter = self.history, budget.counter
        messages = assemble(tally, budget)
        changes_images = history.has_media and limit_images(messages, budget.profile)
        if history.has_signed_thinking and budget.profile.binds_thinking:
            uncut = not history.altered and len(tally.turns) == len(history.turns)
            drop_stale_thinking(messages, budget, uncut=uncut)
        bound, counted, thinking = budget.fixed_bound + tally.bound, None, 0
        if budget.surely_holds(bound):
            pass
        elif history.has_media or history.has_thinking:
            # The view may hold fewer images and less thinking than its turns do.
            counted = budget.fixed - counter.count(budget.system) + counter.count(messages)
            thinking = sum(map(counter.count_thinking, messages))
        else:
            counted = budget.fixed + tally.tokens(counter)
        return View(messages, budget, bound, counted, thinking, changes_images)

    def overflows(self, budget: Budget) -> bool:
        """Whether the next view has to compact."""
        return not fits(self._next_turns(budget), budget)

    def would_omit(self, budget: Budget) -> bool:
        """Whether the next view leaves anything out."""
        tally = self._next_turns(budget)
        return self.history.omits or tally is not self.history.tally or not fits(tally, budget)

    def can_compact(self, budget: Budget) -> bool:
        """Whether `compact` would change the view."""
        required = self.policy.strategy.pins.required(self.history)
        if _free(required, budget) < 0:
            return True
        return self._select(required, budget, "", set()) != self.history.live

    def _hide(self) -> None:
        if self.policy.hide_rules or self.history.hidden:
            for decision in hide_decisions(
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
        reserve = _DIGEST_MARK_TOKENS if len(required) < len(history.live) else 0
        if self._fit_required(required, budget, reserve) < reserve:
            # The newest turn has so many calls that even a mark for each is too much.
            required = pins.required(history, newest=False)
            self._fit_required(required, budget, _DIGEST_MARK_TOKENS)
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

    def _fit_required(self, required: set[Turn], budget: Budget, reserve: int) -> int:
        """Shorten the required turns until `reserve` is free, if need be. Returns what is free."""
        for decision in fit_required(self.history, required, budget, budget.room - reserve):
            self._record(decision)
        return _free(required, budget)

    def _select(
        self, required: set[Turn], budget: Budget, note: str, dropped: set[Turn]
    ) -> list[Turn]:
        """The strategy's choice, corrected so that it is valid and small enough."""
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
        if live[-1] in required:  # It stays last, as it may still be waiting for results.
            proposed = [*(turn for turn in proposed if turn is not live[-1]), live[-1]]
        self._fit_required(required, budget, 0)  # The strategy may have edited them.
        return newest_that_fit(proposed, required, lambda t: t.tokens(budget.counter), budget.room)

    def _next_turns(self, budget: Budget) -> Tally:
        """The turns of the next view, after all that may happen to them short of a compaction."""
        history, policy = self.history, self.policy
        if policy.shortens_on_arrival or history.omits or not fits(history.tally, budget):
            for decision in admit_results(history, budget):
                self._record(decision)
        self._hide()
        for decision in restore_user_text(history, budget):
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


def fits(tally: Tally, budget: Budget) -> bool:
    if budget.surely_holds(budget.fixed_bound + tally.bound):
        return True
    room = budget.room
    return tally.tokens(budget.counter, enough=room) <= room
