"""Runs a search: updates the index, matches the query, ranks the candidates and reads the best."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from longthread import tracing
from longthread.encoding import byte_size
from longthread.errors import MessageError
from longthread.memory.records import KINDS, Kind, Record, Records, checked_count, checked_kinds
from longthread.memory.search.index import Index
from longthread.memory.search.matching import MeaningMatch
from longthread.memory.search.query import Query
from longthread.memory.search.ranking import Candidates, score
from longthread.memory.search.relevance import UNRELATED, is_relevant
from longthread.memory.search.timeline import Timeline
from longthread.memory.search.vectors import Floats, Ints
from longthread.models.embeddings import Vector
from longthread.models.embeddings.vector import DEFAULT_MODEL
from longthread.store.schema import memories
from longthread.text import is_blank
from longthread.validation import checked

Embeddings: TypeAlias = Vector | str | bool

_NEAREST_PASSAGES = 1_000  # Only this many cosines are fetched, far more than are shortlisted.
_FOREIGN_SCRIPT_WEIGHT = 0.2  # Vectors count for little if the model cannot read the query.
_MAX_LATIN_BYTES_PER_CHAR = 1.5  # In UTF-8, other scripts take two bytes a character or more.
_CACHED_INDEXES = 16  # Each holds one owner's whole index in RAM.
_shared_index = functools.lru_cache(maxsize=_CACHED_INDEXES)(Index)


@dataclass(frozen=True)
class Hit(Record):
    """A memory whose `text` is the passage that matched. Scores compare within one search."""

    score: float


class Searcher:
    """Its methods block, so async code calls them in a thread."""

    @checked(skip=("records",))
    def __init__(self, records: Records, embeddings: Embeddings) -> None:
        if embeddings is True or isinstance(embeddings, str):
            embeddings = Vector(DEFAULT_MODEL if embeddings is True else embeddings)
        self._records, self._model = records, embeddings.name if embeddings else None
        self._embed = functools.partial(_unit_vectors, embeddings) if embeddings else None
        self._index = _shared_index(records, self._model)

    def index(self, ids: Collection[int]) -> None:
        """Index these new or changed memories now. Otherwise the next search does it."""
        self._index.write(ids, self._embed)

    def search(self, query: str, k: int, kinds: Collection[Kind], relevant: bool) -> list[Hit]:
        if not isinstance(query, str):
            raise MessageError(f"a query must be a string, not {type(query).__name__}")
        with tracing.retrieval("memory", query) as span:
            hits = self._hits(query, checked_count(k), checked_kinds(kinds), relevant)
            if span:
                span.documents(tracing.Document(str(h.id), h.text, h.score) for h in hits)
            return hits

    def candidates(
        self, text: str, count: int = 0, kinds: Collection[Kind] = KINDS
    ) -> tuple[Candidates, Floats | None] | None:
        """The likeliest memories, if there are any, and the query's vector."""
        timeline, vectors = self._index.current(self._embed)
        if not timeline or is_blank(text):
            return None
        query, vector, meaning = Query(text, timeline.speakers), None, None
        if self._embed:
            vector = self._embed([query.text])[0]
            ids, cosines = vectors.nearest(vector, kinds, max(count, _NEAREST_PASSAGES))
            if not len(ids):
                return None
            weight = 1 if self._can_embed(text) else _FOREIGN_SCRIPT_WEIGHT
            meaning = MeaningMatch.of(timeline, ids, cosines, weight)
        candidates = Candidates(timeline, query, meaning, kinds, count)
        return (candidates, vector) if len(candidates.positions) else None

    def _hits(self, query: str, k: int, kinds: Collection[Kind], relevant: bool) -> list[Hit]:
        if not (found := self.candidates(query, k, kinds)):
            return []
        candidates, vector = found
        scores = score(candidates.signals())
        order = np.lexsort([-candidates.timeline.at[candidates.positions], -scores])
        if relevant:
            unrelated = (
                None if vector is None or not self._can_embed(query) else self._unrelated @ vector
            )
            order = order[is_relevant(candidates, unrelated)[order]]
        return self._read_hits(
            candidates.timeline, candidates.passages[order[:k]], scores[order[:k]]
        )

    def _read_hits(self, timeline: Timeline, passages: Ints, scores: Floats) -> list[Hit]:
        ids, starts, stops = (
            timeline.passages[name][passages].tolist() for name in ("memory", "start", "stop")
        )
        records = {record.id: record for record in self._records.read(memories.c.id.in_(ids))}
        return [
            Hit(**vars(replace(record, text=record.text[start:stop])), score=points)
            for id, start, stop, points in zip(ids, starts, stops, scores.tolist(), strict=True)
            if (record := records.get(id))  # It may just have been erased.
        ]

    def _can_embed(self, text: str) -> bool:
        """The default model is for English, and finds all texts in another script alike."""
        is_latin = byte_size(text) <= _MAX_LATIN_BYTES_PER_CHAR * len(text)
        return is_latin or self._model != DEFAULT_MODEL

    @functools.cached_property
    def _unrelated(self) -> Floats:
        assert self._embed
        return self._embed(UNRELATED)


def _unit_vectors(model: Vector, texts: list[str]) -> Floats:
    vectors = model.vector(texts)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / lengths.clip(1e-12))
