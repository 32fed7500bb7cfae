"""The life of a request: its budget, offering `recall`, backing off, and learning from usage.

The agent, `ContextManager`, the proxy, LangChain's middleware and `inspect` all go through here.
"""

from __future__ import annotations

import math
import warnings

from msgspec.structs import replace

from longthread.context.budget import Budget, input_room
from longthread.context.engine import Engine, Policy
from longthread.context.entries import Decision
from longthread.context.history import History
from longthread.context.view import View
from longthread.errors import BadRequestError, ContextOverflowError, ContextWarning
from longthread.messages import AIMessage, Message
from longthread.messages.images.limits import is_readable
from longthread.profiles import Profile, profile_of
from longthread.thread.budgeting import (
    LEAST_ROOM,
    Learned,
    ModelFacts,
    Preamble,
    budget_for,
    most_tokens,
)
from longthread.thread.calibration import calibration, was_truncated
from longthread.thread.limits import CEILING_SECONDS, Limits
from longthread.thread.log import Calibrated, LastRequest, Log
from longthread.thread.note import request_for_note

# Backing off this many times takes the default budget down to a few thousand tokens.
_MOST_ATTEMPTS = 8
# The share of a refused request to try next, when the provider does not name its limit.
_BACK_OFF = 0.6
# Above this share of the room, the schema of `recall` would crowd out what it is to bring back.
_RECALL_SHARE = 1 / 3
# Counts are raised by this much beyond what a refusal proves, so that the next one is accepted.
_MARGIN = 1.02
_NO_LIMITS = Limits()


class Fitter:
    """Fits requests to one model. Any number of conversations may share it."""

    def __init__(self, model: ModelFacts, profile: Profile | None = None) -> None:
        self.model = model
        self.profile = profile or profile_of(model.provider, model.name)
        self.reported_window: int | None = None

    def begin(self, log: Log, policy: Policy, preamble: Preamble) -> Fitting:
        return Fitting(self, log, policy, preamble)

    def budget(self, log: Log, policy: Policy, preamble: Preamble) -> Budget:
        """The budget without `recall`. Unlike `begin`, this never logs anything."""
        return budget_for(
            self.model, self.profile, self.learned(log), log.history, policy, preamble
        )

    def surely_fits(self, size: int, policy: Policy) -> bool:
        """Whether a request of so many bytes fits, whatever its text."""
        tokens = most_tokens(self.model, policy, self.reported_window, lambda: size)
        return size * self.profile.scale <= tokens

    def learned(self, log: Log) -> Learned:
        name = self.model.name
        counts = log.calibrations.get(name) or Calibrated(name, self.profile.scale)
        return Learned(self.reported_window, log.limits.get(name, _NO_LIMITS).current(), counts)


class Fitting:
    """One request: get its `view`, send that, and report back with `retry` or `accept`.

    What is tried after a refusal is tried on a copy of the history. The log and the fitter learn
    of it only once the model accepts, so a request that fails for good leaves both as they were.

    Attributes:
        engine: The engine over the history, or over that copy.
        budget: That of the newest attempt.
        offers_recall: Whether that attempt is to have `recall` among its tools.
        has_view: Whether that attempt's view has been made, and not been refused.
    """

    def __init__(self, fitter: Fitter, log: Log, policy: Policy, preamble: Preamble) -> None:
        self._fitter, self._log, self._preamble = fitter, log, preamble
        self._learned = fitter.learned(log)
        self._attempts, self.has_view = 1, False
        self._tried: list[Decision] = []
        self._notice = ""
        self.engine = Engine(log.history, policy, log.append)
        self._plan()
        self._remember_budget()

    def was_begun_with(self, max_tokens: int | None, preamble: Preamble) -> bool:
        return (self.engine.policy.max_tokens, self._preamble) == (max_tokens, preamble)

    def view(self, note: str = "") -> View:
        """What to send. `note` joins the digest, if one is written now."""
        self._view, self.has_view = self.engine.view(self.budget, note), True
        return self._view

    def whole_view(self) -> View:
        """The view without any further compaction, whether or not it fits."""
        engine = self.engine
        self._view, self.has_view = engine.view_of(engine.history.tally, self.budget), True
        return self._view

    def request_for_note(self, prompt: str | bool) -> tuple[list[Message], bool]:
        """The messages that ask the model for a note, and whether `recall` goes with them.

        The tools are those of the request before, or the provider's cache would not serve this one.
        """
        log, preamble = self._log, self._preamble
        with_recall = self.offers_recall and (preamble.always_recall or log.history.omits)
        budget = self.budget if with_recall else replace(self.budget, schemas=preamble.schemas)
        return request_for_note(log, self.engine.policy, budget, prompt), with_recall

    def retry(self, error: BadRequestError) -> bool:
        """Make the next view one that may be accepted. False if there is nothing left to try.

        Only an overflow says what is wrong. After any other refusal, the request is tried again
        without the images that cannot be read, or without `recall`.
        """
        limits, self.has_view = self._learned.limits, False
        if isinstance(error, ContextOverflowError):
            return self._shrink(error) and self._try_again()
        if not all(is_readable(part) for message in self._view.messages for part in message.media):
            notice = f"is not sent the images that cannot be read: {error}"
            self._limit(replace(limits, checks_images=True), notice)
        elif self.offers_recall and not self._preamble.schemas:  # it is the only tool
            notice = f"refused `recall`, so this thread goes without it: {error}"
            self._limit(replace(limits, takes_recall=False), notice)
        else:
            return False
        return self._try_again()

    def retry_if_truncated(self, reply: AIMessage) -> bool:
        """The same if the server silently read far less than it was sent, as Ollama may."""
        return self._detect_truncation(reply) and self._try_again()

    def accept(self, reply: AIMessage) -> AIMessage:
        """Keep what led to this reply and what it teaches. Returns the reply to store."""
        fitter, log = self._fitter, self._log
        if self._detect_truncation(reply) or self._attempts > 1:
            for decision in self._tried:
                log.append(decision)
            fitter.reported_window = self._learned.window or fitter.reported_window
            log.limits[fitter.model.name] = self._learned.limits
            self._remember_budget()
        counts = calibration(self._learned.counts, self._view, reply)
        if counts != fitter.learned(log).counts:
            log.append(counts)
            self._learned = replace(self._learned, counts=counts)
        # A proxy reports a reply twice: as the model gives it, and as the client sends it back.
        notice, self._notice, self._tried = self._notice, "", []
        if notice:
            warnings.warn(f"{fitter.model.name} {notice}", ContextWarning, stacklevel=2)
        return self.with_prefix(reply)

    def with_prefix(self, reply: AIMessage) -> AIMessage:
        """The reply, with a record of the prefix that its thinking is bound to."""
        is_unbound = reply.signed and reply.prefix is None
        return replace(reply, prefix=self._view.fingerprint) if is_unbound else reply

    def is_surprised_by(self, reply: AIMessage) -> bool:
        """Whether the provider counted more in the view than we did, or read only a part of it."""
        view = self._view
        expected = (view.counted or view.bound) * view.budget.scale
        return reply.usage.input_tokens > expected or was_truncated(view, reply)

    def _plan(self) -> None:
        """Set the budget, and offer `recall` if it is always offered or has become of use."""
        preamble = self._preamble
        self.offers_recall = preamble.always_recall
        self.budget = self._budget(with_recall=self.offers_recall)
        may_offer = self._fitter.model.takes_tools and self._learned.limits.takes_recall
        if self.offers_recall or not (preamble.with_recall and may_offer):
            return
        if self.engine.would_omit(self.budget):
            budget = self._budget(with_recall=True)
            added = budget.schema_tokens - self.budget.schema_tokens
            if added <= self.budget.room * _RECALL_SHARE:
                self.budget, self.offers_recall = budget, True

    def _budget(self, *, with_recall: bool) -> Budget:
        fitter, engine, preamble = self._fitter, self.engine, self._preamble
        if with_recall:
            preamble = replace(preamble, schemas=preamble.with_recall)
        return budget_for(
            fitter.model, fitter.profile, self._learned, engine.history, engine.policy, preamble
        )

    def _remember_budget(self) -> None:
        own = self._log.history.system
        self._log.last_request = LastRequest(self.budget, self.budget.system in ((), (own,)))

    def _shrink(self, error: ContextOverflowError) -> bool:
        """Learn from an overflow. False if a smaller request would be too small to be of use."""
        view, model, limit = self._view, self._fitter.model, error.window
        size = view.tokens * self.budget.scale
        holds_reply = limit and limit > (model.max_tokens or 0)
        room = input_room(limit, model.max_tokens) if limit and holds_reply else None
        if limit and room and not error.rate_limited:
            self._learned = replace(self._learned, window=limit)
            if size > room:
                return True
            if view.bound > limit:  # by our count it fitted, so our count is too low
                counts = Calibrated(model.name, limit / view.tokens * _MARGIN)
                self._learned = replace(self._learned, counts=counts)
                return True
        ceiling = int(room if room and room < size else size * _BACK_OFF)
        notice = (
            "has a rate limit below the size of this request, so this thread's budget is "
            f"{ceiling:,} tokens for {CEILING_SECONDS // 60} minutes: {error}"
        )
        self._limit(
            self._learned.limits.with_ceiling(ceiling), notice if error.rate_limited else ""
        )
        return ceiling / self.budget.scale >= self.budget.fixed + LEAST_ROOM

    def _detect_truncation(self, reply: AIMessage) -> bool:
        if not was_truncated(self._view, reply):
            return False
        read = reply.usage.input_tokens
        notice = (
            f"read {read:,} of about {self._view.tokens:,} tokens, so the budget is now {read:,}; "
            "give the server a larger window, or set context_window="
        )
        self._limit(self._learned.limits.with_ceiling(read, math.inf), notice)
        return True

    def _limit(self, limits: Limits, notice: str) -> None:
        self._learned, self._notice = replace(self._learned, limits=limits), notice or self._notice

    def _try_again(self) -> bool:
        if self._attempts == _MOST_ATTEMPTS:
            return False
        self._attempts += 1
        self._tried, history = [], History(self._log.path_entries())

        def record(decision: Decision) -> None:
            history.apply(decision)
            self._tried.append(decision)

        self.engine = Engine(history, self.engine.policy, record)
        self._plan()
        return True
