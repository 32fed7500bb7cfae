"""Sets each request's budget, and corrects it by what the provider says."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from longthread.context.budget import DEFAULT_BUDGET, Budget
from longthread.context.view import View
from longthread.errors import ConfigError, ContextOverflowError, ContextWarning
from longthread.messages import Message, Usage, calculator
from longthread.models import Model
from longthread.thread import Thread
from longthread.tokens import context_window, encoder_for

_LARGEST_REPLY_ROOM = 16_384
_FITS_ANY_WINDOW = 16_000  # bytes; below this the slow catalogue of windows is not needed
_SAFETY = 1.03
_BACK_OFF = 0.6
# Tokenizers differ by less than this, and no server's window is smaller than that.
_LEAST_RATIO, _SMALLEST_WINDOW = 0.6, 512
_MOST_BYTES_PER_TOKEN = 6


@dataclass
class _Learned:
    """What depends on a thread's text as well as on the model."""

    scale: float
    ceiling: int | None = None


class Sizing:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._reported_window: int | None = None
        self._threads: WeakKeyDictionary[Thread, _Learned] = WeakKeyDictionary()

    def budget(self, thread: Thread, lead: tuple[Message, ...], schemas: str) -> Budget:
        model, options, learned = self.model, thread.options, self._learned(thread)
        window = self._reported_window or model.window
        if window is None and options.compression_max_tokens is None:
            text = len(schemas) + sum(len(message.content) for message in lead)
            history = thread.log.history
            if history.omits or text + history.tally.bound > _FITS_ANY_WINDOW:
                window = context_window(model.provider, model.name)
        tokens = options.within(options.compression_max_tokens or DEFAULT_BUDGET)
        tokens = min(
            tokens, learned.ceiling or tokens, self._input_room(window) if window else tokens
        )
        counter = calculator(options.model_view_encoder or encoder_for(model.name)[0])
        return Budget(tokens, counter, learned.scale, lead, schemas, for_reply=True)

    def calibrate(self, thread: Thread, view: View, usage: Usage) -> None:
        """Learn the model's tokens per counted token, once the thread is large enough to count."""
        if view.counted:
            ratio = usage.input_tokens / view.counted
            if ratio >= _LEAST_RATIO:
                self._learned(thread).scale = max(1.0, ratio * _SAFETY)

    def noticed_truncation(self, thread: Thread, view: View, usage: Usage) -> bool:
        """Lower the budget if the server silently read far less than was sent, as Ollama may."""
        read = usage.input_tokens
        if read < _SMALLEST_WINDOW or read * _MOST_BYTES_PER_TOKEN > view.bound:
            return False
        # Text only: schemas, thinking and images may rightly cost less than they count.
        sent = sum(view.budget.counter.count_tokens(message.content) for message in view.messages)
        if read >= sent * _LEAST_RATIO:
            return False
        self._learned(thread).ceiling = read
        warnings.warn(
            f"{self.model.name} read {read:,} of about {sent:,} tokens, so the budget is now "
            f"{read:,}; give the server a larger window, or set context_window=",
            ContextWarning,
            stacklevel=2,
        )
        return True

    def lower(self, thread: Thread, view: View, error: ContextOverflowError) -> None:
        """Make sure that the next request is smaller than the one that was refused."""
        learned = self._learned(thread)
        sent = view.tokens * learned.scale
        if error.window is None:
            learned.ceiling = int(sent * _BACK_OFF)
            return
        room = self._input_room(error.window)
        self._reported_window = error.window
        if sent <= room:  # by the count it did fit, so the count is too low
            learned.scale *= error.window / sent * _SAFETY

    def _input_room(self, window: int) -> int:
        reply = self.model.max_tokens or min(window // 4, _LARGEST_REPLY_ROOM)
        if reply >= window:
            raise ConfigError(f"max_tokens={reply:,} leaves nothing of a {window:,}-token window")
        return window - reply

    def _learned(self, thread: Thread) -> _Learned:
        if thread not in self._threads:
            self._threads[thread] = _Learned(encoder_for(self.model.name)[1])
        return self._threads[thread]
