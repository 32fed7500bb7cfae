"""The door to search."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from longthread.memory.records import Kind, Record, Records, checked_count
from longthread.text import terms

if TYPE_CHECKING:
    from longthread.models.embeddings import Vector

Embeddings: TypeAlias = "Vector | str | bool"


@dataclass(frozen=True)
class Hit(Record):
    """A memory whose `text` is the passage that matched. Scores compare within one search."""

    score: float


class Searcher:
    """Its methods block, so async code calls them in a thread."""

    def __init__(self, records: Records, embeddings: Embeddings) -> None:
        self._records = records

    def index(self, ids: Collection[int]) -> None:
        """Index these new or changed memories now. Otherwise the next search does it."""

    def search(self, query: str, k: int, kinds: Collection[Kind], relevant: bool) -> list[Hit]:
        wanted = set(terms(query))
        hits = [
            Hit(**vars(record), score=len(shared))
            for record in self._records.newest(kinds)
            if (shared := wanted.intersection(terms(record.text)))
        ]
        return sorted(hits, key=lambda hit: -hit.score)[: checked_count(k)]
