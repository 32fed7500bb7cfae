"""What `compress` returns."""

from __future__ import annotations

from collections import Counter
from math import sqrt

from msgspec import Struct

from longthread.compression.compress.categories import WORTH
from longthread.compression.compress.draft import Draft, Removal
from longthread.messages import Json, Message, calls_of
from longthread.text import terms
from longthread.wire import dicts

# Words are counted a chunk at a time, since a list of all in a huge text would dwarf the text.
_CHUNK_CHARS = 2**20
# Noise is guessed from its wording, so dropping it still costs some confidence.
_MIN_WORTH = 0.05
# A shortened text that has all of its words has still lost signs, or their order.
_MAX_RETAINED = 0.99


class CompressedResult(Struct, frozen=True, kw_only=True):
    """A compressed conversation, with a report of what was removed.

    Attributes:
        messages: The compressed conversation, in the format of the input.
        compressed: The same as a transcript.
        compression_ratio: The share of the tokens that was removed.
        confidence: The share of each message's words that is left, averaged by category worth.
            It is 1 only if nothing but repeats and empty messages went.
        dropped_summary: The messages that are gone, in input order.
        shortened_summary: The messages that stay in a shorter form.
        preserved_categories: How many messages of each category stay.
    """

    messages: list[Json]
    compressed: str
    original_tokens: int
    compressed_tokens: int
    tokens_saved: int
    compression_ratio: float
    confidence: float
    messages_original: int
    messages_kept: int
    messages_dropped: int
    messages_summarized: int
    dropped_summary: list[Removal]
    shortened_summary: list[Removal]
    preserved_categories: dict[str, int]


def result_of(draft: Draft) -> CompressedResult:
    messages, originals = draft.messages(), draft.history.messages.values()
    kept = [m for m in originals if m.id not in draft.dropped]
    dropped = [draft.removal(m, draft.dropped[m.id]) for m in originals if m.id in draft.dropped]
    shortened = [draft.removal(m, draft.shortened[m.id]) for m in kept if m.id in draft.shortened]
    tokens = draft.counter.count(messages)
    saved = draft.original_tokens - tokens
    return CompressedResult(
        messages=dicts.to_dicts(messages, draft.settings.format),
        compressed="\n".join(map(_transcribed, messages)),
        original_tokens=draft.original_tokens,
        compressed_tokens=tokens,
        tokens_saved=saved,
        compression_ratio=saved / (draft.original_tokens or 1),
        confidence=_confidence(draft),
        messages_original=len(originals),
        messages_kept=len(kept),
        messages_dropped=len(dropped),
        messages_summarized=len(shortened),
        dropped_summary=dropped,
        shortened_summary=shortened,
        preserved_categories=dict(Counter(draft.categories[m.id].value for m in kept)),
    )


def _transcribed(message: Message) -> str:
    media = (f"<{part['type']}>" for part in message.media)
    calls = (f"{call.name}({call.arguments})" for call in calls_of(message))
    return f"[{message.role}] " + "\n".join(filter(None, [message.content, *media, *calls]))


def _confidence(draft: Draft) -> float:
    held = total = 0.0
    for id, message in draft.history.messages.items():
        holder = message
        while holder.id in draft.copies:
            holder = draft.copies[holder.id]
        if draft.dropped.get(holder.id) in ("empty", "merged"):
            continue  # It had no text, as with the call of a merged result.
        worth = max(WORTH[draft.categories[id]], _MIN_WORTH)
        total += worth
        if holder.id not in draft.dropped:
            is_whole = holder.id not in draft.shortened
            held += worth * (1 if is_whole else _retained(message, draft.form(holder)))
    return held / total if total else 1.0


def _retained(message: Message, form: Message) -> float:
    """The share of the words that is left. A word's repeats count for less than its first use."""
    before = _words(message.content)
    after = [min(count, before.get(word, 0)) for word, count in _words(form.content).items()]
    share = sum(map(sqrt, after)) / sum(map(sqrt, before.values())) if before else 0
    return min(share, _MAX_RETAINED)


def _words(text: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for start in range(0, len(text), _CHUNK_CHARS):
        counts.update(terms(text[start : start + _CHUNK_CHARS]))
    return counts
