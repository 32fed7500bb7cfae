"""The first stage of search: scores every passage against a query, by words and by vectors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from longthread.memory.search.timeline import Timeline
from longthread.memory.search.vectors import Floats, Ints

_BM25_K1 = 1.2  # This is the usual value for how quickly repeats of a word stop counting.
_BM25_B = 0.3  # The penalty for length is below the usual 0.75. Ranking has its own for length.
# Rarity is computed as if there were this many more memories. Otherwise every word of a user's only
# memory would look common.
_PRIOR_MEMORIES = 20


class WordMatch:
    """BM25, with an entry in `word`, `passage` and `score` for each word that a passage has."""

    def __init__(self, timeline: Timeline, words: list[int] | Ints) -> None:
        self._timeline = timeline
        self.words = np.unique(np.array(words, int))
        self.uses = uses = timeline.find(self.words)
        width = max(len(self.words), 1)
        entries, counts = np.unique(uses.passage * width + uses.word, return_counts=True)
        self.passage, self.word = np.divmod(entries, width)
        self.position = timeline.position[self.passage]
        self.frequency = np.bincount(self.word, minlength=len(self.words))
        pairs = np.sort(self.position * width + self.word)
        in_memories = pairs[np.diff(pairs, prepend=-1) > 0] % width
        spread = np.bincount(in_memories, minlength=len(self.words))
        count = len(timeline.at) + _PRIOR_MEMORIES
        self.rarity, self.rarest = np.log(count / (spread + 0.5)), np.log(count / 0.5)
        sizes = timeline.passages["size"]
        norm = 1 - _BM25_B + _BM25_B * sizes[self.passage] / max(sizes.mean(), 1)
        saturated = counts * (_BM25_K1 + 1) / (counts + _BM25_K1 * norm)
        self.score = self.rarity[self.word] * saturated

    def total(self, values: Floats) -> Floats:
        """For each passage, the sum of its entries' values."""
        return np.bincount(self.passage, values, len(self._timeline)).astype(float)

    def only(self, words: list[int]) -> Floats:
        """Each passage's score for some of the words."""
        return self.total(self.score * np.isin(self.words, words)[self.word])

    def coverage(self, words: list[int] | None = None) -> Floats:
        """The share of the words that each passage has, where rarer ones count for more."""
        rarity = self.rarity if words is None else self.rarity * np.isin(self.words, words)
        return self.total(rarity[self.word] / rarity.sum())

    def phrases(self, sequence: list[int]) -> Floats:
        """How many of the sequence's pairs of adjacent words each passage has."""
        width, order = len(self.words), np.searchsorted(self.words, sequence)
        word, passage, offset = self.uses
        pair = word[:-1] * width + word[1:]
        found = (np.diff(offset) == 1) & np.isin(pair, order[:-1] * width + order[1:])
        distinct = np.unique(passage[1:][found] * width**2 + pair[found]) // max(width**2, 1)
        return np.bincount(distinct, minlength=len(self._timeline)).astype(float)


class MeaningMatch(NamedTuple):
    """For each passage, its cosine and a standardised score that compares across models."""

    cosine: Floats
    score: Floats

    @classmethod
    def of(cls, timeline: Timeline, ids: Ints, cosines: Floats, weight: float) -> MeaningMatch:
        """Built from the nearest passages. All others get the lowest cosine among those."""
        every = np.full(len(timeline), cosines.min())
        known = timeline.passages["id"]
        passages = np.searchsorted(known, ids).clip(max=len(known) - 1)
        loaded = known[passages] == ids  # The database may be ahead of the timeline.
        every[passages[loaded]] = cosines[loaded]
        # This is how far above their mean the best of that many cosines would be by chance.
        chance = cosines.std() * np.sqrt(2 * np.log(len(cosines))) + 1e-6
        return cls(every, weight * (every - cosines.mean()) / chance)


def scaled(scores: Floats) -> Floats:
    """The scores, divided so that the highest is 1."""
    return scores / (float(scores.max(initial=0)) or 1)
