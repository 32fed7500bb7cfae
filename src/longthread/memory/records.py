"""Reads and writes one owner's memories. Every statement here is limited to that owner."""

from __future__ import annotations

import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

from msgspec import Meta
from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    delete,
    exc,
    func,
    insert,
    select,
    text,
    update,
)

from longthread.encoding import exact_bytes, exact_text
from longthread.errors import ConfigError, MessageError, NotFoundError
from longthread.store import codec
from longthread.store.database import Database
from longthread.store.erasure import erasing
from longthread.store.rows import checked_name
from longthread.store.schema import memories, passages, sources, users
from longthread.validation import check_value

Kind = Literal["turn", "episode", "fact"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_MAX_TEXT_CHARS = 1_000_000  # Every passage of a memory has to be embedded and indexed.
_MAX_ID = 2**31 - 1  # Ids are 32-bit integers in PostgreSQL.
_INSERT = insert(memories).returning(memories.c.id)
_LOCK_OWNER = text(
    "INSERT INTO longthread_users (name, project_id, writes, erased) "
    "VALUES (:owner, :project_id, 1, 0) "
    "ON CONFLICT (name) DO UPDATE SET writes = longthread_users.writes + 1"
)


@dataclass(frozen=True)
class Draft:
    """A memory to be stored.

    Attributes:
        at: By default, now. A time with no zone is local.
        session: The id of a stored session, whose deletion erases this.
        sources: The ids of the turns that this was derived from. Erasing one erases this.
        supersedes: The ids of the memories that this replaces. Search no longer finds those.
        origin: For a turn, the `origin_of` its message. Taking that out of its thread erases this.
    """

    text: str
    kind: Kind = "turn"
    speaker: str = ""
    at: datetime | None = None
    conversation: str | None = None
    session: str | None = None
    tags: Sequence[str] = ()
    sources: Collection[int] = ()
    supersedes: Collection[int] = ()
    origin: str | None = None


@dataclass(frozen=True)
class Record:
    """A stored memory. For a turn, `episode` is the id of its summary, once there is one."""

    id: int
    kind: Kind
    text: str
    speaker: str
    at: datetime
    conversation: str | None
    session: str | None
    tags: tuple[str, ...]
    sources: tuple[int, ...]
    superseded_by: int | None
    episode: int | None

    def as_draft(self, turns: set[int]) -> Draft:
        """The same memory, citing only those of its sources that are among these turns."""
        said = self.text, self.kind, self.speaker, self.at
        return Draft(*said, self.conversation, self.session, self.tags, turns & {*self.sources})


@dataclass(frozen=True)
class Records:
    """The owner is a user within a project or, without one, the user alone."""

    database: Database
    user: str
    project_id: str | None = None

    def __post_init__(self) -> None:
        if not checked_name(self.user).strip():
            raise ConfigError("a memory needs the name of its user")

    @property
    def owner(self) -> str:
        """The key of its rows. No name has a tab, so no two owners have the same."""
        return f"{self.project_id}\t{self.user}" if self.project_id else self.user

    def projects(self) -> list[str]:
        """The ids of the projects in which a user of this name has memories."""
        with self.database.transaction() as connection:
            ids = connection.scalars(select(users.c.project_id).distinct()).all()
            owners = {replace(self, project_id=id).owner: id for id in ids if id}
            held = select(memories.c.user).where(memories.c.user.in_(owners)).distinct()
            return [owners[owner] for owner in connection.scalars(held)]

    def lock(self, connection: Connection) -> None:
        """Keep this owner's other writers waiting until the transaction ends."""
        connection.execute(_LOCK_OWNER, {"owner": self.owner, "project_id": self.project_id})

    @contextlib.contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction during which nobody else writes this owner's memories."""
        with self.database.transaction() as connection:
            self.lock(connection)
            yield connection

    def add(self, drafts: Sequence[Draft]) -> list[int]:
        """Store the drafts in one transaction, and return their ids."""
        with self.writing() as connection:
            return [self._insert(connection, draft) for draft in drafts]

    def add_episode(self, episode: Draft, facts: Sequence[Draft] = ()) -> list[int]:
        """Store an episode with its facts, and mark its sources as covered by it.

        Stores nothing, and returns no ids, if one of those turns is covered already or is gone.
        """
        uncovered = self._mine(memories.c.id.in_(episode.sources), memories.c.episode.is_(None))
        with self.writing() as connection:
            if connection.scalar(select(func.count()).where(uncovered)) != len({*episode.sources}):
                return []
            ids = [self._insert(connection, draft) for draft in (episode, *facts)]
            connection.execute(update(memories).where(uncovered).values(episode=ids[0]))
            return ids

    def get(self, id: int) -> Record:
        if found := self.read(self._one(id)):
            return found[0]
        raise _missing(id)

    def newest(
        self,
        kinds: Collection[Kind] = KINDS,
        *,
        conversation: str | None = None,
        superseded: bool = False,
        limit: int | None = None,
    ) -> list[Record]:
        conditions: list[ColumnElement[bool]] = [memories.c.kind.in_(checked_kinds(kinds))]
        if conversation is not None:
            conditions.append(memories.c.conversation == checked_name(conversation))
        if not superseded:
            conditions.append(memories.c.superseded_by.is_(None))
        return self.read(*conditions, limit=None if limit is None else checked_count(limit))

    def read(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Record]:
        """Oldest first. A limit keeps the newest."""
        order = memories.c.at.desc(), memories.c.id.desc()
        chosen = select(memories).where(self._mine(*conditions)).order_by(*order).limit(limit)
        turns = defaultdict(list)
        with self.database.transaction() as connection:
            rows = connection.execute(chosen).all()
            if rows:
                links = sources.c.memory.in_(chosen.with_only_columns(memories.c.id))
                for memory, turn in connection.execute(select(sources).where(links)):
                    turns[memory].append(turn)
        return [
            Record(
                row.id,
                row.kind,
                exact_text(row.text),
                row.speaker,
                datetime.fromtimestamp(row.at, UTC),
                row.conversation,
                row.session,
                tuple(json.loads(row.tags)),
                tuple(sorted(turns[row.id])),
                row.superseded_by,
                row.episode,
            )
            for row in reversed(rows)
        ]

    def correct(self, id: int, text: str) -> None:
        """Replace the text. What was derived from the old text is erased with it."""
        change = update(memories).where(self._one(id)).values(text=_encoded(text), episode=None)
        with erasing(self.database, self._one(id)) as connection:
            if not connection.execute(change).rowcount:
                raise _missing(id)
            connection.execute(delete(sources).filter_by(turn=id))
            connection.execute(delete(passages).filter_by(memory=id))

    def erase(self, *conditions: ColumnElement[bool], keeping: Sequence[Record] = ()) -> list[int]:
        """Erase the memories that match, or with no condition all of this owner's.

        Erasing a turn also erases the records derived from it. Those in `keeping` are stored again
        in the same transaction, with their remaining sources, and their new ids are returned.
        """
        with erasing(self.database, self._mine(*conditions)) as connection:
            connection.execute(delete(memories).where(self._mine(*conditions)))
            cited = {turn for record in keeping for turn in record.sources}
            left = set(connection.scalars(select(memories.c.id).where(memories.c.id.in_(cited))))
            return [self._insert(connection, record.as_draft(left)) for record in keeping]

    def _mine(self, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
        return and_(memories.c.user == self.owner, *conditions)

    def _one(self, id: int) -> ColumnElement[bool]:
        if type(id) is not int or not 0 < id <= _MAX_ID:
            raise _missing(id)
        return self._mine(memories.c.id == id)

    def _insert(self, connection: Connection, draft: Draft) -> int:
        try:
            id: int = connection.execute(_INSERT, {"user": self.owner, **_row(draft)}).scalar_one()
        except exc.IntegrityError:
            raise NotFoundError(f"there is no stored session {draft.session!r}") from None
        if draft.sources:
            turns = self._mine(memories.c.id.in_(draft.sources), memories.c.kind == "turn")
            found = set(connection.scalars(select(memories.c.id).where(turns)))
            if unknown := set(draft.sources) - found:
                raise NotFoundError(f"there is no turn {min(unknown)!r} to be a source")
            connection.execute(insert(sources), [{"memory": id, "turn": turn} for turn in found])
        if draft.supersedes:
            older = self._mine(memories.c.id.in_(draft.supersedes), memories.c.id != id)
            connection.execute(update(memories).where(older).values(superseded_by=id))
            indexed = passages.c.memory.in_(select(memories.c.id).where(older))
            connection.execute(delete(passages).where(indexed))
        return id


def label(record: Record) -> str:
    """When it was said and by whom, as it is shown to models and on the command line."""
    return f"{record.at.astimezone():%Y-%m-%d %H:%M} {record.speaker or record.kind}"


def checked_kinds(kinds: Collection[Kind]) -> Collection[Kind]:
    check_value("kinds", kinds, Collection[Kind])
    return kinds


def checked_count(count: int) -> int:
    hint = Annotated[int, Meta(ge=0, le=_MAX_ID)]
    return int(check_value("the number of memories", count, hint))


def _row(draft: Draft) -> dict[str, object]:
    checked_kinds([draft.kind])
    if draft.at is not None and not isinstance(draft.at, datetime):
        raise MessageError(f"at must be a datetime, not {type(draft.at).__name__}")
    if isinstance(draft.tags, str) or not all(isinstance(tag, str) for tag in draft.tags):
        raise MessageError("tags must be a list of strings")
    return {
        "kind": draft.kind,
        "text": _encoded(draft.text),
        "speaker": checked_name(draft.speaker),
        "at": draft.at.timestamp() if draft.at else time.time(),
        "conversation": None if draft.conversation is None else checked_name(draft.conversation),
        "session": None if draft.session is None else checked_name(draft.session),
        "tags": codec.encode(list(draft.tags)),
        "origin": draft.origin,
    }


def _encoded(text: str) -> bytes:
    if not isinstance(text, str):
        raise MessageError(f"a memory must be a string, not {type(text).__name__}")
    if len(text) > _MAX_TEXT_CHARS:
        raise MessageError(f"a memory may have {_MAX_TEXT_CHARS:,} characters, not {len(text):,}")
    return exact_bytes(text)


def _missing(id: object) -> NotFoundError:
    return NotFoundError(f"there is no memory {id!r}")
