"""Estimates what an agent will need again.

Across coding, browsing and support agents the same three things hold: what the agent has written
itself comes back far more often than what it was only shown; the chance falls roughly as one over
the steps since, and adds up over mentions; and a name in a small result is likelier than one in
a large result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from longthread.context.excerpts.pieces import names_in, text_of, written
from longthread.context.history import History
from longthread.context.turn import Turn
from longthread.messages import Message, calls_of
from longthread.messages.caches import MessageCache
from longthread.text import terms

_SHORTEST_LINE, _MOST_TEXT = 16, 20_000  # characters
_RECENT_TURNS = 8
_AGE_OFFSET, _LINE_WEIGHT, _DILUTION = 2, 1.8, 0.6
# For a name that was only shown: its weight, and how fast that falls. Data ages slower than code.
_IN_CODE, _IN_DATA = (0.15, 0.5), (0.2, 0.2)

_KEYS: MessageCache[frozenset[str]] = MessageCache("names and lines")


def recency(age: int) -> float:
    return 1 / (age + _AGE_OFFSET)


def shown_weight(age: int, tokens: int, *, is_code: bool) -> float:
    """The weight of a name that the agent has only been shown, in a result of this size."""
    weight, decay = _IN_CODE if is_code else _IN_DATA
    return float(weight * recency(age) ** decay * (1 + tokens / 100) ** -_DILUTION)


def lines_in(text: str) -> set[str]:
    """The lines that are long enough to be worth quoting, each marked so that it is no name."""
    lines = map(str.strip, text.split("\n"))
    return {f" {line}" for line in lines if len(line) >= _SHORTEST_LINE}


def keys_of(message: Message) -> frozenset[str]:
    """The names in a message, and unless it is a tool's, its lines."""
    if (keys := _KEYS.get(message)) is None:
        texts = (
            message.content,
            *(t for call in calls_of(message) for t in written(call).values()),
        )
        text = "\n".join(text[:_MOST_TEXT] for text in texts)
        names = names_in(text)
        keys = _KEYS.put(message, names if message.role == "tool" else names | lines_in(text))
    return keys


def weights(turns: Sequence[Turn]) -> dict[str, float]:
    """How likely each name and line that the agent or the user has used is to be used again."""
    found: dict[str, float] = defaultdict(float)
    for age, turn in enumerate(reversed(turns)):
        weight = recency(age)
        for key in keys_of(turn.head):
            found[key] += weight * _LINE_WEIGHT if key[0] == " " else weight
    return found


class Focus:
    """What the work is about just now: the weights of names, and the words of the request."""

    def __init__(self, history: History) -> None:
        recent = history.turns[-_RECENT_TURNS:]
        self.weights = weights([*history.user_turns[:1], *recent])
        said = " ".join(
            text_of(turn.head)[:2_000] for turn in (*history.user_turns[-1:], *recent[-1:])
        )
        self.terms = frozenset(term for term in terms(said) if len(term) > 3 or not term.isascii())
