"""One user's long-term memory."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from longthread import config, runtime
from longthread.context.entries import Recollection
from longthread.errors import NotFoundError
from longthread.memory.episodes import ASSISTANT, EpisodeWriter
from longthread.memory.legacy import move_legacy_memories
from longthread.memory.prompts import Prompts
from longthread.memory.records import KINDS, Draft, Kind, Record, Records, label
from longthread.memory.search import Embeddings, Hit, Searcher
from longthread.memory.splitter import TimeSplitter
from longthread.messages import Message
from longthread.models import Model, ModelSource, open_model
from longthread.store import ChatProject, erasure, links
from longthread.store.database import Database, Location, open_database
from longthread.store.rows import SessionRows
from longthread.store.schema import memories
from longthread.thread import Thread
from longthread.validation import checked

_RECALL_CANDIDATES = 30  # More are fetched than are used, since the view may already show many.
_MAX_QUOTED_CHARS = 600  # This is the most that one passage can hold.


class Memory:
    """What one user has said, and what was learnt from it. No call reaches another user's.

    Args:
        url: A path or database URL; by default, where the conversations are stored.
        project: Limits it to what the user has said in this project, as a pipeline does. A name is
            that of a project in the same database. With none, it is the user's own memory.
        embeddings: A `Vector` or its model string. `True` is the configured model, by default a
            local one, and `False` searches by words only.
        model: Writes summaries and facts; by default the configured models, else the agent's.
        time_splitter: Says when an episode has ended.
        lang: The language of the prompts; by default the configured one.
    """

    @checked(skip=("url", "model"))
    def __init__(
        self,
        url: Location = None,
        *,
        user: str,
        project: ChatProject | str | None = None,
        embeddings: Embeddings = True,
        model: ModelSource | None = None,
        time_splitter: TimeSplitter | None = None,
        lang: str | None = None,
    ) -> None:
        if embeddings is True and (configured := config.own("embeddings_model")):
            embeddings = False if configured.lower() == "none" else configured
        self._prompts = Prompts(lang)
        self._embeddings, self._splitter = embeddings, time_splitter or TimeSplitter()
        self._model = None if model is None else open_model(model, {})
        if isinstance(project, str):
            project = ChatProject.open(project, db=url)
        self._open(open_database(url), user, project)

    def _open(self, database: Database, user: str, project: ChatProject | None) -> None:
        self.project = project
        self.records = Records(database, user, project.id if project else None)
        if project:
            move_legacy_memories(project, database, user)
        self.searcher = Searcher(self.records, self._embeddings)
        self._episodes = EpisodeWriter(
            self.records, self.searcher, self._splitter, self._prompts, self._model
        )

    def within(self, project: ChatProject) -> Self:
        """The same user's memory in a project, with the same database and settings."""
        other = copy.copy(self)
        other._open(self.records.database, self.user, project)
        return other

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
        ids = self._add([draft])
        self.searcher.index(ids)
        return ids[0]

    def search(
        self, query: str, k: int = 10, *, kinds: Collection[Kind] = KINDS, relevant: bool = False
    ) -> builtins.list[Hit]:
        """The best `k`, best first. With `relevant`, only those related to the query."""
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
        """Oldest first; a limit keeps the newest. `superseded` includes replaced memories."""
        return self.records.newest(
            kinds, conversation=conversation, superseded=superseded, limit=limit
        )

    def correct(self, id: int, text: str) -> None:
        """Replace a memory's text, and erase what was derived from the old one."""
        self.records.correct(id, text)
        self.searcher.index([id])

    def forget(self, id: int) -> None:
        """Erase a memory, and what was derived from it.

        Forgetting a fact or an episode also erases its turns, which say the same thing. Forgetting
        a fact keeps the other facts from those turns, under new ids.
        """
        record = self.get(id)
        turns = () if record.kind == "turn" else record.sources
        facts = self.list(kinds=["fact"]) if record.kind == "fact" else []
        others = [fact for fact in facts if fact.id != id and {*fact.sources} & {*turns}]
        if ids := self.records.erase(memories.c.id.in_([id, *turns]), keeping=others):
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

    # The methods below implement the agent's `LongTermMemory` protocol.

    def recollect(self, query: str, shown: Set[int], /) -> tuple[str, Sequence[Recollection]]:
        hits = self.search(query, _RECALL_CANDIDATES, relevant=True)
        hits = [hit for hit in hits if not self._summarises_shown(hit, shown)]
        heading = f"[{datetime.now():%Y-%m-%d %H:%M}] {self._prompts.text('recall')}"
        return heading, [
            Recollection(hit.id, label(hit), hit.text[:_MAX_QUOTED_CHARS]) for hit in hits
        ]

    def outdated(self, recollections: Collection[Recollection], /) -> Collection[Recollection]:
        texts = {record.id: record.text for record in self._read(r.id for r in recollections)}
        return {r for r in recollections if not r.is_in(texts)}

    def keep_user_messages(self, thread: Thread, messages: Sequence[Message], /) -> Sequence[int]:
        return self._store_turns(thread, [_turn(message, "user") for message in messages])

    def keep_reply(
        self, thread: Thread, reply: Message, basis: Collection[int], by: Model, /
    ) -> None:
        # Forgetting what the user said must also forget the replies that may echo it.
        sources = {
            id
            for record in self._read(basis)
            if record.kind != "episode" and record.speaker != ASSISTANT
            for id in (record.sources if record.kind == "fact" else [record.id])
        }
        self._store_turns(thread, [replace(_turn(reply, ASSISTANT), sources=sources)])
        self._episodes.chat_model = by
        self._episodes.start()

    def _summarises_shown(self, record: Record, shown: Set[int]) -> bool:
        """Whether it is the summary of turns that the view has in full."""
        if record.kind != "episode" or shown.isdisjoint(record.sources):
            return False
        return all(t.id in shown or t.speaker == ASSISTANT for t in self._read(record.sources))

    def _read(self, ids: Iterable[int]) -> Sequence[Record]:
        return self.records.read(memories.c.id.in_(set(ids)))

    def _add(self, drafts: Sequence[Draft]) -> builtins.list[int]:
        if self.project:
            links.link(self.project.id, self.project.database, self.records.database)
        return self.records.add(drafts)

    def _store_turns(self, thread: Thread, turns: Sequence[Draft]) -> Sequence[int]:
        """Store turns so that removing their messages, or deleting their session, erases them."""
        rows, database = thread.log.journal, self.records.database
        if not isinstance(rows, SessionRows):
            first = next(iter(thread.log.history.messages), None)
            thread.log.rememberers.add(_UnstoredThread(self.records, first))
            return self._add([replace(turn, conversation=first) for turn in turns])
        turns = [replace(turn, conversation=rows.id) for turn in turns]
        if rows.database.location == database.location:
            return self._add([replace(turn, session=rows.id) for turn in turns])
        if project_id := erasure.project_of(rows.database, rows.id):
            links.link(project_id, rows.database, database)
            ids = self._add(turns)
            # The session may just have been deleted, and no foreign key spans two databases.
            if erasure.project_of(rows.database, rows.id):
                return ids
            self.records.erase(memories.c.id.in_(ids))
        raise NotFoundError(f"there is no stored session {rows.id!r}")


@dataclass(frozen=True)
class _UnstoredThread:
    """Lets a thread that has no session erase the turns that were stored from it."""

    records: Records
    id: str | None

    def forget(self, messages: Sequence[Message], /) -> None:
        scope = (memories.c.user == self.records.owner) & (memories.c.conversation == self.id)
        erasure.forget_messages(self.records.database, scope, messages)


def _turn(message: Message, speaker: str) -> Draft:
    text = message.content[: erasure.MAX_TURN_CHARS]
    return Draft(text, speaker=speaker, origin=erasure.origin_of(message))
