"""The second stage of search: ranks the best matches by a weighted sum of signals."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from longthread.memory.records import KINDS, Kind
from longthread.memory.search import dates
from longthread.memory.search.analysis import TRAITS, words
from longthread.memory.search.matching import MeaningMatch, WordMatch, scaled
from longthread.memory.search.query import Query
from longthread.memory.search.timeline import Timeline
from longthread.memory.search.vectors import Floats, Ints, best

# Each signal's weight with vectors, and with words only. `python -m benchmarks.memory.tune` fits
# them together, so one that overlaps with others can be negative.
WEIGHTS = {
    # How a memory matches the query's words.
    "best_clause": (3.1, 3.4),  # BM25 for the one question in the query that it suits best
    "words": (-0.59, -0.58),  # BM25 for the whole query
    "words_times_length": (0.74, 0.5),  # `words` times `passage_count`
    "margin": (0.91, 0.55),  # how far its BM25 is ahead of every other memory's
    "phrases": (0.6, 0.53),  # it has words next to each other, as the query does
    "words_nearby": (0.9, 1.58),  # the words are in this turn or its neighbours
    "words_two_turns_back": (0.58, 1.06),  # that turn is usually the same speaker's
    "words_in_question": (1.05, 1.62),  # the question that it answers has the words that it lacks
    "words_in_segment": (1.03, 1.34),  # the words are somewhere in its segment
    "shared_rare_words": (0.79, 1.12),  # it shares other rare words with the best matches
    # How it matches the query's vector.
    "meaning": (0.92, 0.0),  # the score of its closest passage
    "meaning_and_words": (-1.95, 0.0),  # the two are partly the same evidence
    "meaning_of_opening": (0.9, 0.0),  # the score of its first passage
    "meaning_of_question": (0.27, 0.0),  # the score of the question that it answers
    "meaning_nearby": (1.4, 0.0),  # the best score of this turn and its neighbours
    "meaning_in_segment": (0.64, 0.0),  # the best score in its segment
    # Who said it, and when.
    "speaker_named": (2.43, 2.32),  # the query names its speaker
    "in_period": (3.92, 3.58),  # it was said in or near the period that the query names
    "time_in_period": (1.38, 1.5),  # it is in that period, and mentions a time
    "answers_when": (1.73, 1.87),  # the query asks when, and it mentions a time
    # Its own features, for any query.
    "personal": (0.62, 0.66),  # it has more "I" than "you"
    "preference": (0.61, 0.81),  # it states a rule or a preference
    "numbers": (0.47, 0.53),  # it has a digit
    "names": (0.37, 0.36),  # it has capitalised words
    "new_words": (0.3, 0.34),  # it has words that were never used before
    "early_in_segment": (0.59, 0.63),  # it is among the first turns of its segment
    "ends_in_question": (-0.35, -0.3),  # it ends with a question mark
    "word_count": (-0.43, -0.53),  # the size of its best passage
    "passage_count": (-1.25, -1.35),  # with more passages, one is likelier to match by chance
    "assistant": (-1.32, -1.23),  # the assistant said it
}


_SHORTLIST = 150  # Computing every signal is costly, so only this many best matches get them.
_SEED_MATCHES = 3  # Only the very best matches lend their words to `shared_rare_words`.
_MARGIN_SCALE = 5  # Weak signals must not add up to outweigh the one memory that has every word.
_MAX_PENALISED_PASSAGES = 6  # The penalty for length stops growing here.
_SIZE_SMOOTHING = 3  # These extra words keep a tiny passage from winning on one shared word.
_LATER_NAME_WEIGHT = 0.5  # The first name in a question is usually its subject.
_MIN_NEARNESS = 0.5  # With words only, a memory this near the named period needs no word to match.
# What a word counts for in the turn at each offset. An answer follows its question, so earlier
# turns count for more.
_NEIGHBOURS = {-2: 0.6, -1: 0.8, 0: 1.0, 1: 0.6, 2: 0.4}


class Candidates:
    """The best matches and their neighbours. Each array that it returns has an item for each.

    Attributes:
        positions: Where they are on the timeline, in order.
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
        self._first_stage = self._words + meaning.score if meaning else self._words
        self._period = dates.nearness(query.text, timeline.at)
        self._named = self._speakers_named()
        self.positions = self._shortlist(kinds, max(count, _SHORTLIST))
        self._segments = timeline.segment[self.positions]
        lengths = timeline.length[self.positions]
        self._starts = np.cumsum(lengths) - lengths
        shifts = np.repeat(timeline.first[self.positions] - self._starts, lengths)
        self._all_passages = np.arange(lengths.sum()) + shifts
        owners = timeline.position[self._all_passages]
        ranked = np.lexsort([-self._first_stage[self._all_passages], owners])
        self.passages = self._all_passages[ranked[self._starts]]

    def signals(self) -> dict[str, Floats]:
        """Each signal's values, by its name in `WEIGHTS`."""
        timeline, positions = self.timeline, self.positions
        own = dict(zip(TRAITS, timeline.traits[self.passages].T.astype(float), strict=True))
        has_question, mentions_time = own.pop("has_question"), own.pop("mentions_time")
        log_length = np.log(timeline.length[positions].clip(max=_MAX_PENALISED_PASSAGES))
        by_assistant = timeline.speaker[positions] == timeline.speakers.get("assistant", -1)
        signals = own | {
            "passage_count": log_length,
            "word_count": np.log1p(timeline.passages["size"][self.passages]),
            "new_words": np.log1p(self._highest(timeline.passages["new_words"])),
            "early_in_segment": 1 / (1 + positions - timeline.segment_starts[self._segments]),
            "assistant": 1.0 * by_assistant,
            "speaker_named": self._named[positions],
            "in_period": self._period[positions],
            "time_in_period": self._period[positions] * mentions_time,
            "answers_when": mentions_time * bool(dates.ASKS_WHEN.search(self.query.text)),
            **self._by_words(has_question, log_length),
        }
        if self.meaning:
            meaning = self._highest(self.meaning.score)
            near = meaning.clip(0)
            signals |= {
                "meaning": meaning,
                "meaning_and_words": near.clip(max=1) * signals["words"],
                "meaning_of_opening": self.meaning.score[timeline.first[positions]],
                "meaning_of_question": self._neighbour(near * has_question, -1),
                "meaning_nearby": np.max([self._neighbour(near, n) for n in _NEIGHBOURS], 0),
                "meaning_in_segment": self._best_in_segment(near),
            }
        return signals

    def _by_words(self, has_question: Floats, log_length: Floats) -> dict[str, Floats]:
        match, query, own = self.match, self.query, self._highest(self._words)
        table = np.zeros((len(match.words), len(self.positions)))  # A row for each query word.
        listed = np.isin(match.position, self.positions)
        cells = match.word[listed], np.searchsorted(self.positions, match.position[listed])
        np.maximum.at(table, cells, match.score[listed])
        nearby = np.max([share * self._neighbour(table, n) for n, share in _NEIGHBOURS.items()], 0)
        in_segment = self._best_in_segment(table) > 0
        starts_segment = np.diff(self._segments, prepend=-1) > 0
        rarity = np.log((starts_segment.sum() + 1) / (in_segment[:, starts_segment].sum(1) + 0.5))
        clauses = [scaled(self._highest(match.only(clause))) for clause in query.clauses]
        margin = (own - np.sort(np.append(own, 0))[-2]).clip(0)
        return {
            "words": own,
            "words_times_length": own * log_length,
            "margin": _MARGIN_SCALE * margin * self._highest(match.coverage()),
            "best_clause": np.max(clauses or [own], 0),
            "phrases": np.log1p(self._highest(match.phrases(query.sequence))),
            "words_nearby": scaled(nearby.sum(0)),
            "words_two_turns_back": self._neighbour(own, -2),
            "words_in_question": scaled(
                (self._neighbour(table * has_question, -1) - table).clip(0).sum(0)
            ),
            "words_in_segment": scaled((in_segment * rarity[:, None]).sum(0)),
            "shared_rare_words": self._shared_rare_words(),
        }

    def _shared_rare_words(self) -> Floats:
        """Finds memories that lack the query's words, through the words of the best matches."""
        timeline, first_stage = self.timeline, self._first_stage[self.passages]
        seeds = self.passages[best(first_stage, _SEED_MATCHES)]
        used = np.concatenate([timeline.rare_words_of(seed) for seed in seeds])
        match = WordMatch(timeline, used[~np.isin(used, self.match.words)])
        votes = (used == match.words[:, None]).sum(1)[match.word] - np.isin(match.passage, seeds)
        shared = match.total(votes / match.frequency[match.word])
        return scaled(self._highest(shared / np.sqrt(timeline.passages["size"] + _SIZE_SMOOTHING)))

    def _speakers_named(self) -> Floats:
        """For each position, whether the query names its speaker or, in a summary, its subject."""
        timeline = self.timeline
        named = np.zeros(len(timeline.at))
        for rank, name in enumerate(self.query.speakers):
            theirs = timeline.speaker == timeline.speakers[name]
            if (derived := timeline.kind != KINDS.index("turn")).any():
                mentions = WordMatch(timeline, words(name)).position
                theirs[mentions] |= derived[mentions]
            named[theirs] = np.maximum(named[theirs], _LATER_NAME_WEIGHT if rank else 1)
        return named

    def _shortlist(self, kinds: Collection[Kind], count: int) -> Ints:
        timeline = self.timeline
        first_stage = np.full(len(timeline.at), -np.inf)
        np.maximum.at(first_stage, timeline.position, self._first_stage)
        wanted = np.array([kind in kinds for kind in KINDS])[timeline.kind]
        if not self.meaning:
            wanted &= (first_stage > 0) | (self._period > _MIN_NEARNESS) | (self._named > 0)
        positions = np.flatnonzero(wanted)
        chosen = positions[best((first_stage + self._period + self._named / 2)[positions], count)]
        around = (chosen[:, None] - [*_NEIGHBOURS]).clip(0, len(first_stage) - 1)
        return np.unique(around[timeline.segment[around] == timeline.segment[chosen, None]])

    def _highest(self, of_passages: Floats) -> Floats:
        """For each candidate, the highest value among its passages."""
        return np.maximum.reduceat(of_passages[self._all_passages], self._starts)

    def _neighbour(self, values: Floats, offset: int) -> Floats:
        """The value of the turn that is `offset` later in the same segment, or 0."""
        other = (np.arange(len(self.positions)) + offset).clip(0, len(self.positions) - 1)
        adjacent = self.positions[other] == self.positions + offset
        theirs: Floats = values[..., other] * (adjacent & (self._segments[other] == self._segments))
        return theirs

    def _best_in_segment(self, values: Floats) -> Floats:
        """The highest value in each one's segment."""
        _, starts, segment = np.unique(self._segments, return_index=True, return_inverse=True)
        return np.maximum.reduceat(values, starts, axis=-1)[..., segment]


def score(signals: dict[str, Floats]) -> Floats:
    column = 0 if "meaning" in signals else 1
    total: Floats = np.sum([WEIGHTS[name][column] * signals[name] for name in signals], axis=0)
    return total
