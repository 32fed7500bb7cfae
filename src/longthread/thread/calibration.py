"""Corrects our count of a request by the usage that the provider reports for it."""

from __future__ import annotations

from collections.abc import Callable

from longthread.context.view import View
from longthread.messages import AIMessage
from longthread.thread.log import Calibrated
from longthread.wire.reply import used_hosted_tools

# The ratio between two tokenizers drifts by about this much from one request to the next.
_DRIFT = 1.02
# No tokenizer is this much better than ours, so a lower ratio means that text went unread.
_LEAST_RATIO = 0.6
# Chat templates and tool preambles add some hundreds of tokens, too few to load a tokenizer for.
_TEMPLATE_TOKENS = 1_000
# No server has a smaller window, so a lower figure is not where the text was cut.
_SMALLEST_WINDOW = 512
# Where a token was read for every so many bytes, nothing was cut, and nothing need be counted.
_MOST_BYTES_PER_TOKEN = 6
# Outside ASCII, about the most that a tokenizer with a large vocabulary gets into a token.
_MOST_CHARS_PER_TOKEN = 4


def calibration(known: Calibrated, view: View, reply: AIMessage) -> Calibrated:
    """What is known after this reply. It changes only when the figures have really moved."""
    reported = reply.usage.input_tokens
    # With the provider's own tools, usage adds up several passes and whatever it fetched.
    if not reported or used_hosted_tools(reply):
        return known
    scale = known.scale
    exceeds = reported > view.bound + (0 if view.counted else _TEMPLATE_TOKENS)
    # One such report may hold what the provider fetched for that reply alone. A second does not.
    is_lasting = not exceeds or bool(known.unexplained)
    if view.counted and is_lasting and reported >= view.counted * _LEAST_RATIO:
        # Thinking is counted in the model's own tokens, and would hide the ratio of the text.
        of_text = (reported - view.thinking) / (view.counted - view.thinking)
        most = view.bound / view.counted  # as a token is a byte or more
        ratio = min(most, max(reported / view.counted, of_text))
        measured = max(1.0, round(ratio * _DRIFT**2, 3))
        if ratio * _DRIFT > scale or measured * _DRIFT < scale:
            scale = measured
    if not exceeds:
        return Calibrated(known.model, scale)
    unexplained = max(1, round(reported - (view.counted or view.tokens) * scale))
    return Calibrated(known.model, scale, unexplained, is_lasting)


def was_truncated(view: View, reply: AIMessage) -> bool:
    """Whether the server read far less than it was sent."""
    read = reply.usage.input_tokens
    if read < _SMALLEST_WINDOW or read * _MOST_BYTES_PER_TOKEN > view.bound:
        return False
    # Text only: schemas, thinking and images may rightly cost less than they count.
    count = view.budget.counter.count_tokens
    return read < sum(_least_tokens(m.content, count) for m in view.messages) * _LEAST_RATIO


def _least_tokens(text: str, count: Callable[[str], int]) -> float:
    """Tokenizers agree on ASCII. In other scripts the best take a fraction of what ours does."""
    ascii = text.encode("ascii", "ignore").decode()
    return count(ascii) + (len(text) - len(ascii)) / _MOST_CHARS_PER_TOKEN
