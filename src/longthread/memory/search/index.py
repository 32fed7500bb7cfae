"""Writes one user's passages under one model, and keeps this process's copy of them current."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, bindparam, exists, insert, select

from longthread import forks
from longthread.encoding import exact_text, well_formed
from longthread.memory.records import Records
from longthread.memory.search.analysis import spans, traits, words
from longthread.memory.search.timeline import TERM, TRAIT, Timeline
from longthread.memory.search.vectors import Floats, Matrix, Pgvector
from longthread.store.schema import memories, passages, users

Embed: TypeAlias = Callable[[list[str]], Floats]

_FORMAT = 1  # Raise it whenever `analysis` changes, so that everything is indexed again.
_MEMORIES_PER_WRITE = 256  # Indexing a backlog holds the owner's lock for one batch at a time.
_PASSAGES_PER_READ = 20_000  # This bounds the rows that are in RAM while an index is loading.
_INSERT = insert(passages).returning(passages.c.id, sort_by_parameter_order=True)
_COUNTERS = select(users.c.writes, users.c.erased).where(users.c.name == bindparam("user"))
_OF_MEMORY = [memories.c[name] for name in ("kind", "speaker", "at", "conversation", "session")]
_ROWS = select(passages, *_OF_MEMORY).join_from(passages, memories)


class Index:
    """Each model has passages of its own, so processes with different models can share a user."""

    def __init__(self, records: Records, model: str | None) -> None:
        self._records, self._database = records, records.database
        self._scope = {"user": records.owner, "model": f"{_FORMAT}:{model or ''}"}
        self._has_vectors = model is not None
        self._lock = forks.Lock()
        self._counters: tuple[int, int] | None = None
        self._clear()

    def write(self, ids: Collection[int], embed: Embed | None) -> None:
        """Index those of these memories that need it."""
        chosen = memories.c.id.in_(ids)
        with self._database.transaction() as connection:
            read = self._unindexed(connection, chosen)
        rows, texts = [], []
        for id, data in read.items():
            text = exact_text(data)
            found = {"memory": id, "traits": np.array(traits(text), TRAIT).tobytes(), **self._scope}
            for start, stop in [*spans(text)] or [(0, 0)]:  # A blank text gets an empty passage.
                texts.append(well_formed(text[start:stop]) or "-")
                terms = np.array(words(texts[-1]), TERM).tobytes()
                rows.append({"start": start, "stop": stop, "terms": terms, **found})
        if not rows:
            return
        vectors = embed(texts) if embed else None  # This is slow, so no lock is held.
        with self._records.writing() as connection:
            # Meanwhile another writer may have indexed, corrected or erased some.
            same = {id for id, _ in self._unindexed(connection, chosen).items() & read.items()}
            if kept := [number for number, row in enumerate(rows) if row["memory"] in same]:
                written = connection.scalars(_INSERT, [rows[number] for number in kept]).all()
                if vectors is not None:
                    self._vectors.write(connection, written, vectors[kept])

    def current(self, embed: Embed | None) -> tuple[Timeline, Matrix | Pgvector]:
        """The index, with all that any process has stored. Later writes leave this copy alone."""
        with self._lock:
            with self._database.transaction() as connection:
                writes, erased = connection.execute(_COUNTERS, self._scope).first() or (0, 0)
            if self._counters != (writes, erased):
                known, self._counters = self._counters, None  # After a failure, start afresh.
                if known is None or known[1] != erased:
                    self._clear()
                self._catch_up(embed)
                self._counters = writes, erased
            return self._timeline, self._vectors

    def _clear(self) -> None:
        self._timeline, self._checked = Timeline(), 0
        remote = self._has_vectors and not self._database.path
        self._vectors = Pgvector(self._records, self._scope["model"]) if remote else Matrix()

    def _catch_up(self, embed: Embed | None) -> None:
        self._timeline = copy.copy(self._timeline)  # Other threads may be searching it.
        self._load()
        later = self._needs_indexing(memories.c.id > self._checked)
        # A user's ids commit in order, so the query below sees every memory up to this one.
        self._checked = int(self._timeline.passages["memory"].max(initial=0))
        with self._database.transaction() as connection:
            ids = connection.scalars(select(memories.c.id).where(*later)).all()
        for start in range(0, len(ids), _MEMORIES_PER_WRITE):
            self.write(ids[start : start + _MEMORIES_PER_WRITE], embed)
        if ids:
            self._load()
        self._timeline.arrange()

    def _load(self) -> None:
        while rows := self._after(int(self._timeline.passages["id"].max(initial=0))):
            self._timeline.load(rows)
            if self._has_vectors:
                self._vectors.load(rows)

    def _after(self, id: int) -> Sequence[Row[*tuple[Any, ...]]]:
        mine = [passages.c[name] == value for name, value in self._scope.items()]
        page = _ROWS.where(*mine, passages.c.id > id, passages.c.stop > 0).order_by(passages.c.id)
        with self._database.transaction() as connection:
            return connection.execute(page.limit(_PASSAGES_PER_READ)).all()

    def _needs_indexing(self, which: ColumnElement[bool]) -> list[ColumnElement[bool]]:
        done = passages.c.memory == memories.c.id, passages.c.model == self._scope["model"]
        mine = memories.c.user == self._records.owner
        return [which, mine, memories.c.superseded_by.is_(None), ~exists().where(*done)]

    def _unindexed(self, connection: Connection, which: ColumnElement[bool]) -> dict[int, bytes]:
        found = select(memories.c.id, memories.c.text).where(*self._needs_indexing(which))
        return dict(connection.execute(found).all())
