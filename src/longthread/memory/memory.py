"""One user's long-term memory."""

from __future__ import annotations

import builtins
from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import replace
from datetime import datetime

from longthread import config, runtime
from longthread.context.entries import Recollection
from longthread.memory.distil import label
from longthread.memory.episodes import ASSISTANT, Episodes
from longthread.memory.prompts import Prompts
from longthread.memory.records import KINDS, Draft, Kind, Record, Records
from longthread.memory.search import Embeddings, Hit, Searcher
from longthread.memory.splitter import TimeSplitter
from longthread.messages import Message
from longthread.models import Model, ModelSource, open_model
from longthread.store.database import Location, open_database
from longthread.store.rows import SessionRows
from longthread.store.schema import memories
from longthread.thread import Thread

_CANDIDATES = 30  # of which the view may already show many
_QUOTED, _KEPT = 600, 100_000  # characters, of a recalled memory and of a message


class Memory:
    """What one user has said, and what was learnt from it. No call reaches another user's.

    Args:
        url: A path or database URL; by default, where the conversations are stored.
        embeddings: A `Vector` or its model string. `True` is the configured model, by default a
            local one, and `False` searches by words only.
        model: Writes summaries and facts; by default the configured models, else the agent's.
        time_splitter: Says when an episode has ended.
        lang: The language of the prompts; by default the configured one.
    """

    def __init__(
        self,
        url: Location = None,
        *,
        user: str,
        embeddings: Embeddings = True,
        model: ModelSource | None = None,
        time_splitter: TimeSplitter | None = None,
        lang: str | None = None,
    ) -> None:
        if embeddings is True and (configured := config.own("embeddings_model")):
            embeddings = False if configured.lower() == "none" else configured
        self._prompts = Prompts(lang)
        self.records = Records(open_database(url), user)
        self.searcher = Searcher(self.records, embeddings)
        self._episodes = Episodes(
            self.records,
            self.searcher,
            time_splitter or TimeSplitter(),
            self._prompts,
            None if model is None else open_model(model, {}),
        )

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
        """Erase a memory, and what was derived from it.

        A fact or an episode takes its turns with it, since they would go on saying the same.
        A fact leaves the other facts from those turns, under new ids.
        """
        record = self.get(id)
        turns = () if record.kind == "turn" else record.sources
        facts = self.list(kinds=["fact"]) if record.kind == "fact" else []
        others = [fact for fact in facts if fact.id != id and {*fact.sources} & {*turns}]
        if ids := self.records.erase(memories.c.id.in_([id, *turns]), sparing=others):
            self.searcher.index(ids)

    def forget_all(self) -> None:
        self.records.erase()

    def flush(self) -> int:
        """End every episode, write its summary and facts now, and say how many were written."""
        return self._episodes.flush()

    def wait(self, timeout: float | None = None) -> bool:
        """Let the summaries that are being written finish. Returns whether they did in time."""
        return self._episodes.wait(-1 if timeout is None else timeout)

    aadd = runtime.threaded(add)
    asearch = runtime.threaded(search)
    aget = runtime.threaded(get)
    alist = runtime.threaded(list)
    acorrect = runtime.threaded(correct)
    aforget = runtime.threaded(forget)
    aflush = runtime.threaded(flush)

    # For an agent: see `LongTermMemory`

    def recollect(self, query: str, shown: Set[int], /) -> tuple[str, Sequence[Recollection]]:
        hits = self.search(query, _CANDIDATES, relevant=True)
        hits = [hit for hit in hits if not self._sums_up(hit, shown)]
        heading = f"[{datetime.now():%Y-%m-%d %H:%M}] {self._prompts.text('recall')}"
        return heading, [Recollection(hit.id, label(hit), hit.text[:_QUOTED]) for hit in hits]

    def outdated(self, recollections: Collection[Recollection], /) -> Collection[Recollection]:
        texts = {record.id: record.text for record in self._read(r.id for r in recollections)}
        return {r for r in recollections if not r.is_in(texts)}

    def keep_asks(self, thread: Thread, asks: Sequence[Message], /) -> Sequence[int]:
        return self.records.add([self._turn(thread, ask.content, "user") for ask in asks])

    def keep_reply(self, thread: Thread, text: str, basis: Collection[int], by: Model, /) -> None:
        # Forgetting what the user said must also forget the replies that may echo it.
        sources = {
            id
            for record in self._read(basis)
            if record.kind != "episode" and record.speaker != ASSISTANT
            for id in (record.sources if record.kind == "fact" else [record.id])
        }
        self.records.add([replace(self._turn(thread, text, ASSISTANT), sources=sources)])
        self._episodes.replying = by
        self._episodes.start()

    def _sums_up(self, record: Record, shown: Set[int]) -> bool:
        """Whether it is the summary of turns that the view has in full."""
        if record.kind != "episode" or shown.isdisjoint(record.sources):
            return False
        return all(t.id in shown or t.speaker == ASSISTANT for t in self._read(record.sources))

    def _read(self, ids: Iterable[int]) -> Sequence[Record]:
        return self.records.read(memories.c.id.in_(set(ids)))

    def _turn(self, thread: Thread, text: str, speaker: str) -> Draft:
        rows, first = thread.log.journal, next(iter(thread.log.history.messages), None)
        if not isinstance(rows, SessionRows):
            return Draft(text[:_KEPT], speaker=speaker, conversation=first)
        session = rows.id if rows.database is self.records.database else None
        return Draft(text[:_KEPT], speaker=speaker, conversation=rows.id, session=session)
