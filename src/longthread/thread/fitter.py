"""Fits each request to its model: the budget, offering `recall`, and learning from the answer."""

from __future__ import annotations

import math
import time
import warnings
from typing import Protocol
from weakref import WeakKeyDictionary

from msgspec import Struct
from msgspec.structs import replace

from longthread.context.budget import DEFAULT_BUDGET, Budget, input_room
from longthread.context.engine import Engine
from longthread.context.entries import Decision
from longthread.context.history import History
from longthread.context.view import View
from longthread.errors import BadRequestError, ContextOverflowError, ContextWarning
from longthread.messages import AIMessage, Message, calculator
from longthread.messages.image_limits import is_readable
from longthread.profiles import profile_of
from longthread.thread.calibration import calibration, read_only_part
from longthread.thread.log import Calibrated
from longthread.thread.thread import Thread
from longthread.tokens import context_window

# Backing off this many times takes the default budget down to a few thousand tokens.
_MOST_ATTEMPTS = 8
# The share of a refused request to try next, when the provider does not name its limit.
_BACK_OFF = 0.6
# A limit that was only guessed, or that is a rate, may not hold for long.
_CEILING_SECONDS = 600
# A request of so few bytes fits any hosted model, so the slow catalogue of windows stays unloaded.
_FITS_ANY_WINDOW = 16_000
# A request that is refused with no more tokens of conversation than this has some other fault.
_LEAST_ROOM = 256
# Above this share of the room, the schema of `recall` would crowd out what it is to bring back.
_RECALL_SHARE = 1 / 3
# Counts are raised by this much beyond what a refusal proves, so that the next one is accepted.
_MARGIN = 1.02
# Tokens that only the provider sees may have grown by this much since it last reported them.
_UNEXPLAINED_GROWTH = 1.1


class Target(Protocol):
    """What the fitter needs to know of a model. `Model` describes the attributes."""

    name: str
    provider: str
    window: int | None
    max_tokens: int | None
    takes_tools: bool


class Preamble(Struct, frozen=True):
    """What a request holds besides the conversation.

    Attributes:
        schemas: The caller's own tool definitions and output schema, as they are sent.
        with_recall: The same with `recall` among the tools. Empty if it cannot be offered.
    """

    system: tuple[Message, ...] = ()
    schemas: str = ""
    with_recall: str = ""


class _Limits(Struct, frozen=True):
    """What refusals have taught about one thread.

    Attributes:
        ceiling: A budget below the model's, which holds until the clock reads `expires`.
    """

    ceiling: int | None = None
    expires: float = math.inf
    takes_recall: bool = True
    checks_images: bool = False


class Fitter:
    """Fits requests to one model. Any number of threads may share it."""

    def __init__(self, model: Target) -> None:
        self.model = model
        self.profile = profile_of(model.provider, model.name)
        self.reported_window: int | None = None
        self.limits: WeakKeyDictionary[Thread, _Limits] = WeakKeyDictionary()

    def begin(self, thread: Thread, preamble: Preamble) -> Fitting:
        return Fitting(self, thread, preamble)

    def counts_for(self, thread: Thread) -> Calibrated:
        name = self.model.name
        return thread.log.calibrations.get(name) or Calibrated(name, self.profile.scale)


class Fitting:
    """The life of one request: `view` it, send it, and report back with `retry` or `accept`.

    What is tried after a refusal is tried on a copy of the history. The thread and the fitter learn
    of it only once the model accepts, so a request that fails for good leaves both as they were.

    Attributes:
        budget: That of the newest attempt.
        offers_recall: Whether that attempt is to have `recall` among its tools.
    """

    def __init__(self, fitter: Fitter, thread: Thread, preamble: Preamble) -> None:
        self._fitter, self._model = fitter, fitter.model
        self._thread, self._preamble = thread, preamble
        self._window = fitter.reported_window
        self._limits = fitter.limits.get(thread) or _Limits()
        if self._limits.ceiling and time.monotonic() > self._limits.expires:
            self._limits = replace(self._limits, ceiling=None)
        self._counts = fitter.counts_for(thread)
        self._attempts = 1
        self._trial: list[Decision] = []
        self._notice = ""
        self._engine = thread.engine()
        self._plan()
        thread.engine(self.budget)

    @property
    def compacts(self) -> bool:
        """Whether the view will have a new digest, which a note could join."""
        return self._engine.overflows(self.budget)

    def view(self, note: str = "") -> View:
        self._view = self._engine.view(self.budget, note)
        return self._view

    def retry(self, error: BadRequestError) -> bool:
        """Make the next view one that may be accepted. False if there is nothing left to try."""
        if isinstance(error, ContextOverflowError):
            return self._shrink(error) and self._try_again()
        if not all(is_readable(part) for m in self._view.messages for part in m.media):
            self._limits = replace(self._limits, checks_images=True)
            self._notice = f"is not sent the images that cannot be read: {error}"
            return self._try_again()
        if self.offers_recall and not self._preamble.schemas:
            # Tools were our idea, so they must not break the agent. Only a trial can tell.
            self._limits = replace(self._limits, takes_recall=False)
            self._notice = f"refused `recall`, so this thread goes without it: {error}"
            return self._try_again()
        return False

    def retry_unread(self, reply: AIMessage) -> bool:
        """The same if the server silently read far less than it was sent, as Ollama may."""
        return self._notice_unread(reply) and self._try_again()

    def accept(self, reply: AIMessage) -> AIMessage:
        """Keep what led to this reply and what it teaches. Returns the reply to store."""
        fitter, log = self._fitter, self._thread.log
        if self._notice_unread(reply) or self._attempts > 1:
            for decision in self._trial:
                log.append(decision)
            fitter.reported_window = self._window or fitter.reported_window
            fitter.limits[self._thread] = self._limits
            self._thread.engine(self.budget)
        counts = calibration(self._counts, self._view, reply)
        if counts != fitter.counts_for(self._thread):
            log.append(counts)
        if self._notice:
            warnings.warn(f"{self._model.name} {self._notice}", ContextWarning, stacklevel=2)
        return replace(reply, prefix=self._view.fingerprint) if reply.signed else reply

    def _notice_unread(self, reply: AIMessage) -> bool:
        if not read_only_part(self._view, reply):
            return False
        read = reply.usage.input_tokens
        self._limits = replace(self._limits, ceiling=read, expires=math.inf)
        self._notice = (
            f"read {read:,} of about {self._view.tokens:,} tokens, so the budget is now {read:,}; "
            "give the server a larger window, or set context_window="
        )
        return True

    def _shrink(self, error: ContextOverflowError) -> bool:
        view, limit = self._view, error.window
        size = view.tokens * self.budget.scale
        reply_room = self._model.max_tokens
        room = input_room(limit, reply_room) if limit and limit > (reply_room or 0) else None
        if limit and room and not error.rate_limited:
            self._window = limit
            if size > room:
                return True
            if view.bound > limit:  # by our count it fitted, so our count is too low
                self._counts = Calibrated(self._model.name, limit / view.tokens * _MARGIN)
                return True
        ceiling = int(room if room and room < size else size * _BACK_OFF)
        self._limits = replace(
            self._limits, ceiling=ceiling, expires=time.monotonic() + _CEILING_SECONDS
        )
        if error.rate_limited:
            self._notice = (
                f"has a rate limit below the size of this request, so this thread's budget is "
                f"{ceiling:,} tokens for {_CEILING_SECONDS // 60} minutes: {error}"
            )
        return ceiling / self.budget.scale >= self.budget.fixed + _LEAST_ROOM

    def _try_again(self) -> bool:
        if self._attempts == _MOST_ATTEMPTS:
            return False
        self._attempts += 1
        self._trial, history = [], History(self._thread.log.path_entries())

        def record(decision: Decision) -> None:
            history.apply(decision)
            self._trial.append(decision)

        self._engine = Engine(history, self._thread.options.policy, record)
        self._plan()
        return True

    def _plan(self) -> None:
        """Set the budget. With tools `recall` is always on offer; without, once it is of use."""
        preamble = self._preamble
        self.budget, self.offers_recall = self._budget(preamble.schemas), False
        if not preamble.with_recall:
            return
        may_offer = self._model.takes_tools and self._limits.takes_recall
        if preamble.schemas or (may_offer and self._engine.would_omit(self.budget)):
            budget = self._budget(preamble.with_recall)
            if preamble.schemas or budget.schema_tokens <= self.budget.room * _RECALL_SHARE:
                self.budget, self.offers_recall = budget, True

    def _budget(self, schemas: str) -> Budget:
        options, profile = self._thread.options, self._fitter.profile
        tokens = options.within(options.compression_max_tokens or DEFAULT_BUDGET)
        if window := self._window or self._model.window or self._listed_window(schemas):
            tokens = min(tokens, input_room(window, self._model.max_tokens))
        budget = Budget(
            min(tokens, self._limits.ceiling or tokens),
            calculator(options.model_view_encoder or profile.encoder),
            self._counts.scale,
            self._preamble.system,
            schemas,
            for_reply=True,
            profile=replace(profile, checks_images=True) if self._limits.checks_images else profile,
        )
        return self._less_unexplained(budget) if self._counts.lasting else budget

    def _listed_window(self, schemas: str) -> int | None:
        history = self._engine.history
        text = len(schemas) + sum(len(message.content) for message in self._preamble.system)
        is_small = not history.omits and text + history.tally.bound <= _FITS_ANY_WINDOW
        if is_small or self._thread.options.compression_max_tokens:
            return None
        return context_window(self._model.provider, self._model.name)

    def _less_unexplained(self, budget: Budget) -> Budget:
        """Once tokens that only the provider sees would overflow, the turns give way for them."""
        history, counter = self._engine.history, budget.counter
        turns = history.tally.tokens(counter)
        total = turns + self._counts.unexplained * _UNEXPLAINED_GROWTH / budget.scale
        if total <= budget.room:
            return budget
        required = sum(turn.tokens(counter) for turn in self._engine.policy.pins.required(history))
        room = max(budget.room * turns / total, required + _LEAST_ROOM)
        return replace(budget, tokens=min(budget.tokens, int((budget.fixed + room) * budget.scale)))
