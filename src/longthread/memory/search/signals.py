"""The second, closer look: all that speaks for each of the likeliest memories."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from longthread.memory.records import KINDS, Kind
from longthread.memory.search import dates
from longthread.memory.search.matching import MeaningMatch, WordMatch, scaled
from longthread.memory.search.query import Query
from longthread.memory.search.timeline import Timeline
from longthread.memory.search.traits import TRAITS
from longthread.memory.search.vectors import Floats, Ints, best
from longthread.memory.search.words import words

_SHORTLIST = 150
_SEEDS = 3
_DECISIVE = 5  # no number of hints should outweigh the one memory that has every word
_LONG = 6  # passages; a text is not marked down for any length beyond
# What a word counts for when it is only in a neighbour. An answer follows its question.
_NEIGHBOURS = {-2: 0.6, -1: 0.8, 0: 1.0, 1: 0.6, 2: 0.4}


class Candidates:
    """The best matches and their neighbours. Arrays that it returns have an item for each.

    Attributes:
        places: Where they are on the timeline, in order.
        passages: The passage of each that matches best.
    """

    def __init__(
        self,
        timeline: Timeline,
        query: Query,
        meaning: MeaningMatch | None,
        kinds: Collection[Kind],
        count: int,
    ) -> None:
        self.timeline, self.query, self.meaning = timeline, query, meaning
        self.match = WordMatch(timeline, query.sequence)
        self._words = scaled(self.match.total(self.match.score))
        self._rough = self._words + meaning.score if meaning else self._words
        self._period = dates.nearness(query.text, timeline.at)
        self._named = self._speakers_named()
        self.places = self._shortlist(kinds, max(count, _SHORTLIST))
        self._sittings = timeline.sitting[self.places]
        lengths = timeline.length[self.places]
        self._starts = np.cumsum(lengths) - lengths
        shifts = np.repeat(timeline.first[self.places] - self._starts, lengths)
        self._all_passages = np.arange(lengths.sum()) + shifts
        owners = timeline.place[self._all_passages]
        ranked = np.lexsort([-self._rough[self._all_passages], owners])
        self.passages = self._all_passages[ranked[self._starts]]

    def signals(self) -> dict[str, Floats]:
        """By the names in `weights.py`, which says what each is."""
        timeline, places = self.timeline, self.places
        own = dict(zip(TRAITS, timeline.traits[self.passages].T.astype(float), strict=True))
        asks, dated = own.pop("asks"), own.pop("dated")
        long = np.log(timeline.length[places].clip(max=_LONG))
        signals = own | {
            "long": long,
            "wordy": np.log1p(timeline.passages["size"][self.passages]),
            "news": np.log1p(self._highest(timeline.passages["new_words"])),
            "early": 1 / (1 + places - timeline.openings[self._sittings]),
            "assistant": 1.0 * (timeline.speaker[places] == timeline.speakers.get("assistant", -1)),
            "speaker": self._named[places],
            "period": self._period[places],
            "dated_in_period": self._period[places] * dated,
            "tells_when": dated * bool(dates.ASKS_WHEN.search(self.query.text)),
            **self._by_words(asks, long),
        }
        if self.meaning:
            meaning = self._highest(self.meaning.score)
            near = meaning.clip(0)
            signals |= {
                "meaning": meaning,
                "meaning_and_words": near.clip(max=1) * signals["words"],
                "meaning_of_opening": self.meaning.score[timeline.first[places]],
                "meaning_asked": self._beside(near * asks, -1),
                "meaning_nearby": np.max([self._beside(near, step) for step in _NEIGHBOURS], 0),
                "meaning_in_sitting": self._in_sitting(near),
            }
        return signals

    def _by_words(self, asks: Floats, long: Floats) -> dict[str, Floats]:
        match, query, own = self.match, self.query, self._highest(self._words)
        table = np.zeros((len(match.words), len(self.places)))  # each word's score in each
        listed = np.isin(match.place, self.places)
        cells = match.word[listed], np.searchsorted(self.places, match.place[listed])
        np.maximum.at(table, cells, match.score[listed])
        nearby = np.max([share * self._beside(table, s) for s, share in _NEIGHBOURS.items()], 0)
        in_sitting = self._in_sitting(table) > 0
        opens = np.diff(self._sittings, prepend=-1) > 0
        rarity = np.log((opens.sum() + 1) / (in_sitting[:, opens].sum(1) + 0.5))
        clauses = [scaled(self._highest(match.only(clause))) for clause in query.clauses]
        lead = (own - np.sort(np.append(own, 0))[-2]).clip(0)
        return {
            "words": own,
            "words_in_long": own * long,
            "lead": _DECISIVE * lead * self._highest(match.coverage()),
            "clause": np.max(clauses or [own], 0),
            "phrases": np.log1p(self._highest(match.phrases(query.sequence))),
            "words_nearby": scaled(nearby.sum(0)),
            "words_before": self._beside(own, -2),
            "words_asked": scaled((self._beside(table * asks, -1) - table).clip(0).sum(0)),
            "words_in_sitting": scaled((in_sitting * rarity[:, None]).sum(0)),
            "related": self._related(),
        }

    def _related(self) -> Floats:
        """Shared rare words lead from the best matches to what the query could not name."""
        timeline, rough = self.timeline, self._rough[self.passages]
        seeds = self.passages[best(rough, _SEEDS)]
        used = np.concatenate([timeline.rare_words_of(seed) for seed in seeds])
        match = WordMatch(timeline, used[~np.isin(used, self.match.words)])
        votes = (used == match.words[:, None]).sum(1)[match.word] - np.isin(match.passage, seeds)
        shared = match.total(votes / match.frequency[match.word])
        return scaled(self._highest(shared / np.sqrt(timeline.passages["size"] + 3)))

    def _speakers_named(self) -> Floats:
        """For each place. The first name in a question is usually its subject."""
        timeline = self.timeline
        named = np.zeros(len(timeline.at))
        for rank, name in enumerate(self.query.speakers):
            theirs = timeline.speaker == timeline.speakers[name]
            if (derived := timeline.kind != KINDS.index("turn")).any():  # which speak of them
                mentions = WordMatch(timeline, words(name)).place
                theirs[mentions] |= derived[mentions]
            named[theirs] = np.maximum(named[theirs], 0.5 if rank else 1)
        return named

    def _shortlist(self, kinds: Collection[Kind], count: int) -> Ints:
        timeline = self.timeline
        rough = np.full(len(timeline.at), -np.inf)
        np.maximum.at(rough, timeline.place, self._rough)
        wanted = np.array([kind in kinds for kind in KINDS])[timeline.kind]
        if not self.meaning:
            wanted &= (rough > 0) | (self._period > 0.5) | (self._named > 0)
        places = np.flatnonzero(wanted)
        chosen = places[best((rough + self._period + self._named / 2)[places], count)]
        around = (chosen[:, None] - [*_NEIGHBOURS]).clip(0, len(rough) - 1)
        return np.unique(around[timeline.sitting[around] == timeline.sitting[chosen, None]])

    def _highest(self, of_passages: Floats) -> Floats:
        return np.maximum.reduceat(of_passages[self._all_passages], self._starts)

    def _beside(self, values: Floats, step: int) -> Floats:
        """The value of the turn that is `step` later in the same sitting, or 0."""
        other = (np.arange(len(self.places)) + step).clip(0, len(self.places) - 1)
        adjacent = self.places[other] == self.places + step
        beside: Floats = values[..., other] * (adjacent & (self._sittings[other] == self._sittings))
        return beside

    def _in_sitting(self, values: Floats) -> Floats:
        """The highest value in each one's sitting."""
        _, starts, sitting = np.unique(self._sittings, return_index=True, return_inverse=True)
        return np.maximum.reduceat(values, starts, axis=-1)[..., sitting]
