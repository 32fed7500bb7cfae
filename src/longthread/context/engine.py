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
from longthread.context.overflow import Overflow, Pins, Strategy, newest_that_fit
from longthread.context.shorten import admit, regrow, squeeze
from longthread.context.tally import Tally
from longthread.context.turn import Turn
from longthread.context.view import View, assemble, drop_stale_thinking

# What a digest needs at the least, to say which messages it stands for.
_MARKER_TOKENS = 32


class Policy(Struct, frozen=True):
    """How one conversation wants to be shrunk.

    Attributes:
        max_messages: A sliding window, in messages.
        slides: Let the oldest turns slide out of the budget, and compact only if that fails.
    """

    strategy: Strategy = DigestStrategy()
    hide_rules: Sequence[ToolResultHideRule] = ()
    persist_hides: bool = False
    max_messages: int | None = None
    slides: bool = False
    pins: Pins = Pins()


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
        if history.has_media:
            limit_images(messages, budget.profile)
        if history.signed and budget.profile.binds_thinking:
            uncut = not history.altered and len(window.turns) == len(history.turns)
            drop_stale_thinking(messages, budget, uncut=uncut)
        bound = budget.fixed_bound + window.bound
        if budget.surely_holds(bound):
            return View(messages, budget, bound, None)
        if not (history.has_media or history.has_thinking):
            return View(messages, budget, bound, budget.fixed + window.tokens(counter))
        counted = budget.fixed - counter.count(budget.lead) + counter.count(messages)
        return View(messages, budget, bound, counted, sum(map(counter.count_thinking, messages)))

    def overflows(self, budget: Budget) -> bool:
        """Whether the next view has to compact."""
        return not fits(self._window(budget), budget)

    def would_omit(self, budget: Budget) -> bool:
        """Whether the next view leaves anything out."""
        window = self._window(budget)
        return self.history.omits or window is not self.history.tally or not fits(window, budget)

    def can_compact(self, budget: Budget) -> bool:
        """Whether `compact` would change the view."""
        required = self.policy.pins.required(self.history)
        return (
            _free(required, budget) < 0 or self._select(required, budget, "") != self.history.live
        )

    def hide(self) -> None:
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
        history, pins = self.history, self.policy.pins
        required = pins.required(history)
        reserve = _MARKER_TOKENS if len(required) < len(history.live) else 0
        if self._squeeze(required, budget, reserve) < reserve:
            # So many calls at once that even their stubs are too much.
            required = pins.required(history, newest=False)
            self._squeeze(required, budget, _MARKER_TOKENS)
        note = note or history.note
        kept = self._select(required, budget, note)
        if kept == history.live:
            return False
        view = tuple(turn.id if history.holds(turn) else turn.lead for turn in kept)
        self._record(Compacted(view, note, tuple(turn.id for turn in history.newly_standing())))
        return True

    def _squeeze(self, required: set[Turn], budget: Budget, reserve: int) -> int:
        """Shorten the required turns until `reserve` is free, if need be. Returns what is free."""
        for decision in squeeze(self.history, required, budget, budget.room - reserve):
            self._record(decision)
        return _free(required, budget)

    def _select(self, required: set[Turn], budget: Budget, note: str) -> list[Turn]:
        """The strategy's choice, after the gate that makes any choice valid and small enough."""
        live = self.history.live
        if len(required) == len(live):
            return live
        overflow = Overflow(
            self.history, required, _free(required, budget), budget, note, self._record
        )
        proposed = overflow.with_required(self.policy.strategy.select(overflow))
        if live[-1] in required:  # it may still be waiting for results
            proposed = [*(turn for turn in proposed if turn is not live[-1]), live[-1]]
        self._squeeze(required, budget, 0)  # the strategy may have rewritten them
        return newest_that_fit(proposed, required, lambda t: t.tokens(budget.counter), budget.room)

    def _window(self, budget: Budget) -> Tally:
        history, policy = self.history, self.policy
        for decision in admit(history, budget):
            self._record(decision)
        self.hide()
        if isinstance(policy.strategy, DigestStrategy):  # another may have meant its edits
            for decision in regrow(history, budget):
                self._record(decision)
        turns = history.live
        if policy.max_messages is not None:
            room = policy.max_messages - len(budget.lead)
            turns = newest_that_fit(
                turns, policy.pins.required(history), lambda t: len(t.shown), room
            )
        if policy.slides:
            room, counter = budget.room, budget.counter
            turns = newest_that_fit(
                turns, policy.pins.required(history), lambda t: t.tokens(counter), room
            )
        return history.tally if turns is history.live else Tally(turns)


def _free(required: set[Turn], budget: Budget) -> int:
    return budget.room - sum(turn.tokens(budget.counter) for turn in required)


def fits(window: Tally, budget: Budget) -> bool:
    if budget.surely_holds(budget.fixed_bound + window.bound):
        return True
    room = budget.room
    return window.tokens(budget.counter, enough=room) <= room
