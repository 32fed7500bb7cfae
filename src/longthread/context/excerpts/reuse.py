"""Estimates what an agent will need again.

Across coding, browsing and support agents the same three things hold: what the agent has written
itself comes back far more often than what it has only seen; the chance falls roughly as one over
the turns since, and adds up over mentions; and a name in a small result is likelier than one in
a large result.

A name is a word that cannot be guessed, such as a path or an id. A key is a name or a whole line.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from longthread.context.excerpts.pieces import argument_texts, names_in, text_of
from longthread.context.history import History
from longthread.context.turn import Turn
from longthread.messages import Message, calls_of
from longthread.messages.caches import MessageCache
from longthread.text import terms

# A shorter line, such as `return None`, can be written again without being seen.
_MIN_LINE_CHARS = 16
# Only the start of a longer text is searched for names, which bounds the time that it takes.
_MAX_SEARCHED_CHARS = 20_000
# A line's key starts with this, which no name does, so that both can share one quick table.
_LINE_PREFIX = " "

# The weights were tuned on recorded agent runs, as docs/benchmarks.md describes.
# This is added to a turn's age, so that the newest turn counts for a half.
_AGE_OFFSET = 2
# A line that was used counts for this many names.
_LINE_WEIGHT = 1.8
# A name that was only seen in code starts at this weight.
_SEEN_IN_CODE_WEIGHT = 0.15
# Its weight falls with this power of its recency.
_SEEN_IN_CODE_DECAY = 0.5
# A name that was only seen in data starts higher.
_SEEN_IN_DATA_WEIGHT = 0.2
# Its weight also falls more slowly.
_SEEN_IN_DATA_DECAY = 0.2
# A result's size is measured in units of this many tokens.
_RESULT_SIZE_UNIT = 100
# The weight of a name in it falls with this power of that size.
_RESULT_SIZE_DECAY = 0.6

# The names in this many of the newest turns show what the work is about.
_FOCUS_TURNS = 8
# So do the words at the start of the request; what follows is more often pasted text.
_FOCUS_CHARS = 2_000
# Most shorter English words, such as "the", say nothing about the work.
_MIN_TERM_CHARS = 4

_KEYS: MessageCache[frozenset[str]] = MessageCache("names and lines")


def recency(age: int) -> float:
    return 1 / (age + _AGE_OFFSET)


def weight_if_only_seen(age: int, tokens: int, *, is_code: bool) -> float:
    """The weight of a name that the agent has only seen, in a result of this size."""
    weight = _SEEN_IN_CODE_WEIGHT if is_code else _SEEN_IN_DATA_WEIGHT
    decay = _SEEN_IN_CODE_DECAY if is_code else _SEEN_IN_DATA_DECAY
    return float(
        weight * recency(age) ** decay * (1 + tokens / _RESULT_SIZE_UNIT) ** -_RESULT_SIZE_DECAY
    )


def lines_in(text: str) -> set[str]:
    """The keys of the lines that are long enough to be worth quoting."""
    lines = map(str.strip, text.split("\n"))
    return {_LINE_PREFIX + line for line in lines if len(line) >= _MIN_LINE_CHARS}


def keys_of(message: Message) -> frozenset[str]:
    """The names in a message, and unless it is a tool's, its lines."""
    if (keys := _KEYS.get(message)) is None:
        texts = (
            message.content,
            *(t for call in calls_of(message) for t in argument_texts(call).values()),
        )
        text = "\n".join(text[:_MAX_SEARCHED_CHARS] for text in texts)
        names = names_in(text)
        keys = _KEYS.put(message, names if message.role == "tool" else names | lines_in(text))
    return keys


def weights(turns: Sequence[Turn]) -> dict[str, float]:
    """How likely each name and line that the agent or the user has used is to be used again."""
    found: dict[str, float] = defaultdict(float)
    for age, turn in enumerate(reversed(turns)):
        weight = recency(age)
        for key in keys_of(turn.head):
            found[key] += weight * _LINE_WEIGHT if key[0] == _LINE_PREFIX else weight
    return found


class Focus:
    """What the work is about just now: the weights of names, and the words of the request."""

    def __init__(self, history: History) -> None:
        recent = history.turns[-_FOCUS_TURNS:]
        self.weights = weights([*history.user_turns[:1], *recent])
        said = " ".join(
            text_of(turn.head)[:_FOCUS_CHARS] for turn in (*history.user_turns[-1:], *recent[-1:])
        )
        self.terms = frozenset(
            term for term in terms(said) if len(term) >= _MIN_TERM_CHARS or not term.isascii()
        )
