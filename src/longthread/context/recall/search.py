"""Finds the lines of a conversation that match a query."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from itertools import islice

from longthread.context.excerpts.gaps import dots_for
from longthread.context.excerpts.pieces import text_of
from longthread.messages import Message
from longthread.text import terms

# Of a long line, a hit shows this much around the match.
_HIT_CHARS = 240
# Each word of a query costs a pass over the conversation, so only the first ones count.
_MAX_TERMS = 16
# Only the best messages are searched line by line, which is far slower.
_MAX_MESSAGES = 100
# Each gives only its best hits, so that one long log cannot bury the other messages.
_MAX_HITS_PER_MESSAGE = 20
# A message that is searched alone buries nothing, so this limit only bounds the time.
_MAX_HITS_IN_ONE_MESSAGE = 1_000
# A match of a whole word goes before one inside a longer word.
_WHOLE_WORD_BONUS = 0.5


def search(scope: list[Message], query: str) -> Iterator[str]:
    """Matching lines, best first: by the phrase itself, else its rarer words; then by age."""
    phrase = _lowered(query.strip())
    needles = list(dict.fromkeys([phrase, *terms(phrase)]))[:_MAX_TERMS]
    texts = [_lowered(text_of(message)) for message in scope]
    counts = {needle: sum(needle in text for text in texts) for needle in needles}
    weights = {n: math.log(1 + len(texts) / count) for n, count in counts.items() if count}
    if phrase in weights:
        weights = {phrase: 1.0}
    scores = (sum(w for needle, w in weights.items() if needle in text) for text in texts)
    best = heapq.nlargest(_MAX_MESSAGES, ((s, age) for age, s in enumerate(scores) if s))
    limit = _MAX_HITS_PER_MESSAGE if len(scope) > 1 else _MAX_HITS_IN_ONE_MESSAGE
    hits = [
        (score, -rank, age, f"{scope[age].id}:{number}: ", line)
        for _, age in best
        for rank, (score, number, line) in enumerate(_matches(text_of(scope[age]), weights, limit))
    ]
    seen: set[str] = set()
    for *_, label, line in sorted(hits, reverse=True):
        if line not in seen:
            seen.add(line)
            yield label + line


def _matches(text: str, weights: dict[str, float], limit: int) -> list[tuple[float, int, str]]:
    """The best hits in one text: each with its score, its line's number, and what it shows."""
    rarest = sorted(weights, key=weights.__getitem__, reverse=True)
    dots = dots_for(text)
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        lowered = _lowered(line)
        if (needle := next(filter(lowered.__contains__, rarest), None)) is None:
            continue
        for start, at in islice(_windows(lowered, needle), _MAX_HITS_IN_ONE_MESSAGE):
            end, after = start + _HIT_CHARS, at + len(needle)
            score = sum(w for n, w in weights.items() if n == needle or n in lowered[start:end])
            in_word = lowered[at - 1 : at].isalnum() or lowered[after : after + 1].isalnum()
            shown = f"[{dots} {number}-{number}:{start}]" * (start > 0) + line[start:end]
            shown += f"[{dots} {number}:{end + 1}-{number}]" * (end < len(line))
            found.append((score + (not in_word) * _WHOLE_WORD_BONUS, number, shown))
    return heapq.nsmallest(limit, found, key=lambda hit: -hit[0])


def _lowered(text: str) -> str:
    """In lower case, with each character in its place. Only a dotted capital I would grow."""
    return text.replace("İ", "i").lower()


def _windows(line: str, needle: str) -> Iterator[tuple[int, int]]:
    """The start of each part of a line that shows the needle, and where the needle is."""
    end = 0
    while (at := line.find(needle, end)) >= 0:
        start = max(0, min(at - _HIT_CHARS // 2, len(line) - _HIT_CHARS))
        yield start, at
        end = max(at + 1, start + _HIT_CHARS - len(needle) + 1)
