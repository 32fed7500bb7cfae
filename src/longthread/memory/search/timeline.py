"""One user's passages as arrays, with their memories laid out in the order they were said."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Row

from longthread.memory.records import KINDS
from longthread.memory.search.analysis import TRAITS
from longthread.memory.search.vectors import Ints

TERM = np.dtype("<u4")  # A word is stored as its 32-bit hash.
TRAIT = np.dtype("<f2")  # A trait is stored as a half-precision float.

_SEGMENT_GAP_SECONDS = 1800  # Turns that are half an hour apart are seldom about the same thing.
_STORED = "id", "memory", "start", "stop", "at"
_COLUMNS = *_STORED, "kind", "speaker", "conversation", "size", "new_words"
_BUCKETS = 2**16  # Words are grouped by the low 16 bits of their hashes, for a quick first filter.
_COMMON_USES = 500  # A word that is used this often says little about which memories are related.


class Occurrences(NamedTuple):
    """For each use of some words: which of them it is, its passage, and its offset in all text."""

    word: Ints
    passage: Ints
    offset: Ints


class Timeline:
    """A memory's *position* is its index in `first`, `at`, `kind`, `speaker`, `segment` and so on.

    A *segment* is a run of one conversation's turns with no long pause. An episode or a fact is a
    segment by itself. Passages are numbered in the order of their ids, so a memory's are adjacent.
    """

    def __init__(self) -> None:
        self.passages = {name: np.empty(0, float if name == "at" else int) for name in _COLUMNS}
        self.traits = np.empty((0, len(TRAITS)), TRAIT)
        self.speakers: dict[str, int] = {}
        self._conversations: dict[tuple[str | None, str | None], int] = {}
        self._terms = self._vocabulary = np.empty(0, TERM)
        self._uses = np.zeros(_BUCKETS, int)  # The words of one bucket are counted together.

    def __len__(self) -> int:
        return len(self.passages["id"])

    def load(self, rows: Sequence[Row[*tuple[Any, ...]]]) -> None:
        """Add passages, changing nothing that a copy reads. Call `arrange` after the last."""
        new: dict[str, Any] = dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))
        speakers, conversations = dict(self.speakers), self._conversations
        held_in = zip(new["conversation"], new["session"], strict=True)
        new |= {
            "kind": [KINDS.index(kind) for kind in new["kind"]],
            "speaker": [speakers.setdefault(name, len(speakers)) for name in new["speaker"]],
            "conversation": [conversations.setdefault(key, len(conversations)) for key in held_in],
            "size": [len(terms) // TERM.itemsize for terms in new["terms"]],
        }
        terms = np.frombuffer(b"".join(new["terms"]), TERM)
        distinct, offsets = np.unique(terms, return_index=True)
        unseen = ~np.isin(distinct, self._vocabulary, assume_unique=True)
        first_uses = np.searchsorted(np.cumsum(new["size"]), offsets[unseen], side="right")
        new["new_words"] = np.bincount(first_uses, minlength=len(rows))
        self._uses = self._uses + np.bincount(terms % _BUCKETS, minlength=_BUCKETS)
        self._vocabulary = np.append(self._vocabulary, distinct[unseen])
        self._terms, self.speakers = np.append(self._terms, terms), speakers
        self.passages = {name: np.append(old, new[name]) for name, old in self.passages.items()}
        traits = np.frombuffer(b"".join(new["traits"]), TRAIT).reshape(len(rows), -1)
        self.traits = np.concatenate([self.traits, traits])

    def arrange(self) -> None:
        """Sort the memories by kind, conversation and time, and split them into segments."""
        every = self.passages
        begins = np.diff(every["memory"], prepend=0) != 0
        firsts = np.flatnonzero(begins)
        keys = [every[name][firsts] for name in ("memory", "at", "conversation", "kind")]
        order = np.lexsort(keys)
        self.memory, self.at, conversation, self.kind = (key[order] for key in keys)
        self.first = firsts[order]
        self.speaker = every["speaker"][self.first]
        self.length = np.diff(firsts, append=len(self))[order]  # It is counted in passages.
        positions = np.empty_like(order)
        positions[order] = np.arange(len(order))
        self.position = positions[np.cumsum(begins) - 1]  # This has an item for each passage.
        is_turn = self.kind == KINDS.index("turn")
        starts_segment = (np.diff(conversation, prepend=-1) != 0) | ~is_turn
        starts_segment[1:] |= np.diff(self.at) > _SEGMENT_GAP_SECONDS
        self.segment = np.cumsum(starts_segment) - 1
        self.segment_starts = np.flatnonzero(starts_segment)
        self._ends = np.cumsum(every["size"])

    def rare_words_of(self, passage: int) -> Ints:
        end = self._ends[passage]
        words = np.unique(self._terms[end - self.passages["size"][passage] : end])
        return words[self._uses[words % _BUCKETS] < _COMMON_USES]

    def find(self, words: Ints) -> Occurrences:
        """The words must be sorted. One pass over all text takes the same time for any number."""
        in_bucket = np.zeros(_BUCKETS, bool)
        in_bucket[words % _BUCKETS] = True
        offsets = np.flatnonzero(in_bucket.take(self._terms.astype(np.uint16)))
        offsets = offsets[np.isin(self._terms[offsets], words)]
        passages = np.searchsorted(self._ends, offsets, side="right")
        return Occurrences(np.searchsorted(words, self._terms[offsets]), passages, offsets)
