"""The first, quick look at every memory: how its words and its meaning match a query."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from longthread.memory.search.timeline import Timeline
from longthread.memory.search.vectors import Floats, Ints

_SATURATION, _LENGTH_PENALTY = 1.2, 0.3  # BM25's k1 and b
_UNSEEN = 20  # imagined memories, so that a word in the only real one is not taken to be common


class WordMatch:
    """BM25, with an entry in `word`, `passage` and `score` for each word that a passage has."""

    def __init__(self, timeline: Timeline, words: list[int] | Ints) -> None:
        self._timeline = timeline
        self.words = np.unique(np.array(words, int))
        self.uses = uses = timeline.find(self.words)
        width = max(len(self.words), 1)
        entries, counts = np.unique(uses.passage * width + uses.word, return_counts=True)
        self.passage, self.word = np.divmod(entries, width)
        self.place = timeline.place[self.passage]
        self.frequency = np.bincount(self.word, minlength=len(self.words))
        pairs = np.sort(self.place * width + self.word)
        in_memories = pairs[np.diff(pairs, prepend=-1) > 0] % width
        spread = np.bincount(in_memories, minlength=len(self.words))
        count = len(timeline.at) + _UNSEEN
        self.rarity, self.rarest = np.log(count / (spread + 0.5)), np.log(count / 0.5)
        sizes = timeline.passages["size"]
        norm = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * sizes[self.passage] / max(sizes.mean(), 1)
        saturated = counts * (_SATURATION + 1) / (counts + _SATURATION * norm)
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
    """For each passage, its cosine, and how far that stands out, whatever the model's scale."""

    cosine: Floats
    score: Floats

    @classmethod
    def of(cls, timeline: Timeline, ids: Ints, cosines: Floats, trust: float) -> MeaningMatch:
        """From the nearest passages. The others count as the farthest of those."""
        every = np.full(len(timeline), cosines.min())
        known = timeline.passages["id"]
        passages = np.searchsorted(known, ids).clip(max=len(known) - 1)
        loaded = known[passages] == ids  # the database may be ahead of the timeline
        every[passages[loaded]] = cosines[loaded]
        # How far the best of that many would be from their mean by chance alone.
        chance = cosines.std() * np.sqrt(2 * np.log(len(cosines))) + 1e-6
        return cls(every, trust * (every - cosines.mean()) / chance)


def scaled(scores: Floats) -> Floats:
    """With the highest at 1."""
    return scores / (float(scores.max(initial=0)) or 1)
