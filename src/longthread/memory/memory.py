"""One user's long-term memory."""

from __future__ import annotations

import builtins
from collections.abc import Collection, Sequence
from datetime import datetime

from longthread import runtime
from longthread.memory.records import KINDS, Draft, Kind, Record, Records
from longthread.memory.search import Embeddings, Hit, Searcher
from longthread.store.database import Location, open_database


class Memory:
    """What one user has said, and what was learnt from it. No call reaches another user's.

    Args:
        url: A path or database URL; by default, where the conversations are stored.
        embeddings: A `Vector` or its model string. `True` is the default local model, and `False`
            searches by words only.
    """

    def __init__(self, url: Location = None, *, user: str, embeddings: Embeddings = True) -> None:
        self.records = Records(open_database(url), user)
        self.searcher = Searcher(self.records, embeddings)

    @property
    def user(self) -> str:
        return self.records.user

    def add(
        self,
        text: str,
        *,
        speaker: str = "",
        at: datetime | None = None,
        kind: Kind = "turn",
        conversation: str | None = None,
        session: str | None = None,
        tags: Sequence[str] = (),
        sources: Collection[int] = (),
        supersedes: Collection[int] = (),
    ) -> int:
        """Store a text exactly, and return its id. `Draft` describes the arguments."""
        draft = Draft(text, kind, speaker, at, conversation, session, tags, sources, supersedes)
        ids = self.records.add([draft])
        self.searcher.index(ids)
        return ids[0]

    def search(
        self, query: str, k: int = 10, *, kinds: Collection[Kind] = KINDS, relevant: bool = False
    ) -> builtins.list[Hit]:
        """The best `k`, best first. With `relevant`, only those that bear on the query."""
        return self.searcher.search(query, k, kinds, relevant)

    def get(self, id: int) -> Record:
        return self.records.get(id)

    def list(
        self,
        *,
        kinds: Collection[Kind] = KINDS,
        conversation: str | None = None,
        superseded: bool = False,
        limit: int | None = None,
    ) -> builtins.list[Record]:
        """Oldest first; a limit keeps the newest. `superseded` includes those that are."""
        return self.records.newest(
            kinds, conversation=conversation, superseded=superseded, limit=limit
        )

    def correct(self, id: int, text: str) -> None:
        """Replace a memory's text, and erase what was derived from the old one."""
        self.records.correct(id, text)
        self.searcher.index([id])

    def forget(self, id: int) -> None:
        """Erase a memory, and what was derived from it."""
        self.records.forget(id)

    aadd = runtime.threaded(add)
    asearch = runtime.threaded(search)
    aget = runtime.threaded(get)
    alist = runtime.threaded(list)
    acorrect = runtime.threaded(correct)
    aforget = runtime.threaded(forget)
