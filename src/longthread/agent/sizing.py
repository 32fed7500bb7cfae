"""Sets each request's budget, and corrects it by what the provider says."""

from __future__ import annotations

import warnings
from weakref import WeakKeyDictionary

from longthread.context.budget import DEFAULT_BUDGET, Budget, input_room
from longthread.context.view import View
from longthread.errors import ContextOverflowError, ContextWarning
from longthread.messages import Message, Usage, calculator
from longthread.models import Model
from longthread.thread import Thread
from longthread.thread.log import Calibrated
from longthread.tokens import context_window, encoder_for

MOST_ATTEMPTS = 8  # at finding a size that the model takes

_FITS_ANY_WINDOW = 16_000  # bytes; below this the slow catalogue of windows is not needed
_SAFETY = 1.02
_BACK_OFF = 0.6
# Tokenizers differ by less than this, and no server's window is smaller than that.
_LEAST_RATIO, _SMALLEST_WINDOW = 0.6, 512
_MOST_BYTES_PER_TOKEN = 6
_LEAST_ROOM = 256  # for the conversation; a request refused at that size has some other fault


class Sizing:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._reported_window: int | None = None
        self._ceilings: WeakKeyDictionary[Thread, int] = WeakKeyDictionary()

    def budget(self, thread: Thread, lead: tuple[Message, ...], schemas: str) -> Budget:
        model, options = self.model, thread.options
        window = self._reported_window or model.window
        if window is None and options.compression_max_tokens is None:
            text = len(schemas) + sum(len(message.content) for message in lead)
            history = thread.log.history
            if history.omits or text + history.tally.bound > _FITS_ANY_WINDOW:
                window = context_window(model.provider, model.name)
        tokens = options.within(options.compression_max_tokens or DEFAULT_BUDGET)
        tokens = min(
            tokens,
            self._ceilings.get(thread, tokens),
            self._input_room(window) if window else tokens,
        )
        counter = calculator(options.model_view_encoder or encoder_for(model.name)[0])
        return Budget(tokens, counter, self._scale(thread), lead, schemas, for_reply=True)

    def calibrate(self, thread: Thread, view: View, usage: Usage) -> None:
        """Learn the model's tokens per counted token, once the thread is large enough to count."""
        # Above the bound, the usage holds more than we sent, such as the provider's own searches.
        if view.counted and usage.input_tokens <= view.bound:
            ratio = usage.input_tokens / view.counted
            scale, now = max(1.0, round(ratio * _SAFETY**2, 3)), self._scale(thread)
            # Logged, so that a reloaded thread is fitted alike; but only when it has really moved.
            if ratio >= _LEAST_RATIO and (ratio * _SAFETY > now or scale * _SAFETY < now):
                thread.log.append(Calibrated(self.model.name, scale))

    def noticed_truncation(self, thread: Thread, view: View, usage: Usage) -> bool:
        """Lower the budget if the server silently read far less than was sent, as Ollama may."""
        read = usage.input_tokens
        if read < _SMALLEST_WINDOW or read * _MOST_BYTES_PER_TOKEN > view.bound:
            return False
        # Text only: schemas, thinking and images may rightly cost less than they count.
        sent = sum(view.budget.counter.count_tokens(message.content) for message in view.messages)
        if read >= sent * _LEAST_RATIO:
            return False
        self._ceilings[thread] = read
        warnings.warn(
            f"{self.model.name} read {read:,} of about {sent:,} tokens, so the budget is now "
            f"{read:,}; give the server a larger window, or set context_window=",
            ContextWarning,
            stacklevel=2,
        )
        return True

    def lower(self, thread: Thread, view: View, error: ContextOverflowError) -> bool:
        """Make the next request smaller than the one that was refused, if it can be."""
        scale, window = view.budget.scale, error.window
        self._reported_window = window or self._reported_window
        if window and view.tokens * scale > self._input_room(window):
            return True
        if window and view.bound > window:  # by the count it fitted, so that is too low
            thread.log.append(Calibrated(self.model.name, window / view.tokens * _SAFETY))
            return True
        ceiling = view.tokens * _BACK_OFF
        if ceiling < view.budget.fixed + _LEAST_ROOM:
            self._ceilings.pop(thread, None)
            return False
        self._ceilings[thread] = int(ceiling * scale)
        return True

    def _input_room(self, window: int) -> int:
        return input_room(window, self.model.max_tokens)

    def _scale(self, thread: Thread) -> float:
        return thread.log.scales.get(self.model.name) or encoder_for(self.model.name)[1]
