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

_HIT_WIDTH = 240  # characters of a long line
_MOST_TERMS = 16
_MOST_MESSAGES = 100
_HITS_PER_MESSAGE = 20  # so that one long log cannot bury the other messages
_HITS_IN_ONE_MESSAGE = 1_000


def search(scope: list[Message], query: str) -> Iterator[str]:
    """Matching lines, best first: by the phrase itself, else its rarer words; then by age."""
    phrase = _lowered(query.strip())
    needles = list(dict.fromkeys([phrase, *terms(phrase)]))[:_MOST_TERMS]
    texts = [_lowered(text_of(message)) for message in scope]
    holders = {needle: sum(needle in text for text in texts) for needle in needles}
    weights = {n: math.log(1 + len(texts) / count) for n, count in holders.items() if count}
    if phrase in weights:
        weights = {phrase: 1.0}
    scores = (sum(w for needle, w in weights.items() if needle in text) for text in texts)
    best = heapq.nlargest(_MOST_MESSAGES, ((s, age) for age, s in enumerate(scores) if s))
    limit = _HITS_PER_MESSAGE if len(scope) > 1 else _HITS_IN_ONE_MESSAGE
    hits = [
        (score, -rank, age, f"{scope[age].id}:{number}: ", line)
        for _, age in best
        for rank, (score, number, line) in enumerate(_matches(text_of(scope[age]), weights, limit))
    ]
    seen: set[str] = set()
    for *_, place, line in sorted(hits, reverse=True):
        if line not in seen:
            seen.add(line)
            yield place + line


def _matches(text: str, weights: dict[str, float], limit: int) -> list[tuple[float, int, str]]:
    """The best hits in one text: each with its score, its line's number, and what it shows."""
    rarest = sorted(weights, key=weights.__getitem__, reverse=True)
    dots = dots_for(text)
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        lowered = _lowered(line)
        if (needle := next(filter(lowered.__contains__, rarest), None)) is None:
            continue
        for start, at in islice(_windows(lowered, needle), _HITS_IN_ONE_MESSAGE):
            end, after = start + _HIT_WIDTH, at + len(needle)
            score = sum(w for n, w in weights.items() if n == needle or n in lowered[start:end])
            in_word = lowered[at - 1 : at].isalnum() or lowered[after : after + 1].isalnum()
            shown = f"[{dots} {number}-{number}:{start}]" * (start > 0) + line[start:end]
            shown += f"[{dots} {number}:{end + 1}-{number}]" * (end < len(line))
            found.append((score + (not in_word) / 2, number, shown))
    return heapq.nsmallest(limit, found, key=lambda hit: -hit[0])


def _lowered(text: str) -> str:
    """In lower case, with each character in its place. Only a dotted capital I would grow."""
    return text.replace("İ", "i").lower()


def _windows(line: str, needle: str) -> Iterator[tuple[int, int]]:
    """The start of each part of a line that shows the needle, and where the needle stands."""
    end = 0
    while (at := line.find(needle, end)) >= 0:
        start = max(0, min(at - _HIT_WIDTH // 2, len(line) - _HIT_WIDTH))
        yield start, at
        end = max(at + 1, start + _HIT_WIDTH - len(needle) + 1)
