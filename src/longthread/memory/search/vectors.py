"""Where one user's vectors of one model are kept and compared: in this process, or by pgvector."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Row, bindparam, inspect, text, update

from longthread.errors import StorageError
from longthread.memory.records import KINDS, Kind, Records
from longthread.store.schema import passages

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]

_STORED = np.dtype("<f2")


def best(scores: Floats, count: int) -> Ints:
    """The indexes of the highest scores, in no order."""
    return (
        np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    )


class Matrix:
    """Vectors that are stored with their passages, and compared in a copy held here."""

    def __init__(self) -> None:
        self._vectors = np.empty((0, 0), np.float32)  # It has spare rows to grow into.
        self._ids, self._kinds = np.empty(0, int), np.empty(0, np.int8)

    def write(self, connection: Connection, ids: Sequence[int], vectors: Floats) -> None:
        change = update(passages).where(passages.c.id == bindparam("passage"))
        stored = zip(ids, vectors.astype(_STORED), strict=True)
        connection.execute(change, [{"passage": id, "vector": v.tobytes()} for id, v in stored])

    def load(self, rows: Sequence[Row[*tuple[Any, ...]]]) -> None:
        new = np.frombuffer(b"".join(row.vector for row in rows), _STORED).reshape(len(rows), -1)
        start, stop = len(self._ids), len(self._ids) + len(rows)
        if stop > len(self._vectors):
            grown = np.empty((stop * 2, new.shape[1]), np.float32)
            if start:
                grown[:start] = self._vectors[:start]
            self._vectors = grown
        self._vectors[start:stop] = new
        self._ids = np.append(self._ids, [row.id for row in rows])
        # This is set last, since a search in another thread reads only as many rows as it has.
        self._kinds = np.append(self._kinds, [KINDS.index(row.kind) for row in rows])

    def nearest(self, vector: Floats, kinds: Collection[Kind], count: int) -> tuple[Ints, Floats]:
        """Passages' ids, and their cosines."""
        wanted = np.flatnonzero(np.array([kind in kinds for kind in KINDS])[self._kinds])
        # `@` would use threads, which cost more than they save and go on spinning afterwards.
        cosines = np.vecdot(self._vectors[: len(self._ids)], vector)[wanted]
        chosen = best(cosines, count)
        return self._ids[wanted[chosen]], cosines[chosen]


# No migration makes this table, so that all else works on a server without the extension.
_CREATE = """
    SELECT pg_advisory_xact_lock(hashtext('longthread_vectors'));
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS longthread_vectors (
        passage integer PRIMARY KEY REFERENCES longthread_passages ON DELETE CASCADE,
        "user" text NOT NULL, model text NOT NULL, kind text NOT NULL, vector halfvec NOT NULL
    );
    CREATE INDEX IF NOT EXISTS ix_longthread_vectors_user ON longthread_vectors ("user", model)
"""
_WRITE = text("""
    INSERT INTO longthread_vectors SELECT p.id, p."user", p.model, m.kind, CAST(:vector AS halfvec)
    FROM longthread_passages p JOIN longthread_memories m ON m.id = p.memory WHERE p.id = :passage
""")
_NEAREST = text("""
    SELECT passage, vector <#> CAST(:vector AS halfvec) AS distance FROM longthread_vectors
    WHERE "user" = :user AND model = :model AND kind = ANY(:kinds) ORDER BY distance LIMIT :count
""")


class Pgvector:
    """Vectors that stay in PostgreSQL. The scan is exact, so both databases find the same."""

    def __init__(self, records: Records, model: str) -> None:
        self._database, self._scope = records.database, {"user": records.owner, "model": model}
        try:
            with self._database.transaction() as connection:
                if not inspect(connection).has_table("longthread_vectors"):
                    connection.exec_driver_sql(_CREATE)
        except StorageError as error:
            raise StorageError(
                "search by vectors needs pgvector 0.7 or later: run CREATE EXTENSION vector, "
                f"or pass embeddings=False ({error})"
            ) from None

    def write(self, connection: Connection, ids: Sequence[int], vectors: Floats) -> None:
        stored = zip(ids, vectors, strict=True)
        connection.execute(_WRITE, [{"passage": id, "vector": _literal(v)} for id, v in stored])

    def load(self, rows: Sequence[Row[*tuple[Any, ...]]]) -> None:
        """Nothing is held here."""

    def nearest(self, vector: Floats, kinds: Collection[Kind], count: int) -> tuple[Ints, Floats]:
        parameters = {**self._scope, "vector": _literal(vector), "kinds": [*kinds], "count": count}
        with self._database.transaction() as connection:
            rows = connection.execute(_NEAREST, parameters).all()
        return np.array([id for id, _ in rows], int), -np.array([distance for _, distance in rows])


def _literal(vector: Floats) -> str:
    return msgspec.json.encode(vector.tolist()).decode()
