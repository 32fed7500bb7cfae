"""Erases sessions and projects, and what memory holds of them in any database."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Delete, delete, select

from longthread.errors import StorageError
from longthread.messages import Message
from longthread.store import links, schema
from longthread.store.database import Database, among, opened
from longthread.store.quotes import erasing
from longthread.store.schema import memories, projects, sessions, users

LONGEST_MEMORY = 100_000  # characters that memory keeps of a message
# Format 0002 noted no links, so its memories are looked for in the databases that are open. Those
# with a `session` belong to a session of their own database, which may be an import of this one.
_BEFORE_LINKS = memories.c.session.is_(None) & schema.IS_LEGACY


def origin_of(message: Message) -> str:
    """What ties a turn to its message. The text counts too, since callers may reuse an id."""
    said = f"{message.id}\0{message.content}".encode(errors="surrogatepass")
    return hashlib.blake2b(said, digest_size=12).hexdigest()


def project_of(database: Database, session_id: str) -> str | None:
    """The id of a session's project; None if there is no such session."""
    with database.transaction() as connection:
        found = connection.scalar(select(sessions.c.project_id).filter_by(id=session_id))
    return str(found) if found else None


def delete_session(database: Database, id: str) -> bool:
    """Returns whether there was one."""
    if project_id := project_of(database, id):
        _delete(database, project_id, [delete(sessions).filter_by(id=id)], _said_in([id]))
    return project_id is not None


def delete_project(database: Database, id: str) -> None:
    with database.transaction() as connection:
        session_ids = connection.scalars(select(sessions.c.id).filter_by(project_id=id)).all()
    owned = memories.c.user.in_(select(users.c.name).filter_by(project_id=id))
    rows = [delete(projects).filter_by(id=id), delete(schema.links).filter_by(project_id=id)]
    _delete(database, id, rows, owned | _said_in(session_ids))


def forget_in_session(database: Database, id: str, messages: Sequence[Message]) -> None:
    """Erase what any user's memory holds of these messages of a stored session."""
    if project_id := project_of(database, id):
        for holder in [database, *_linked(database, project_id)]:
            forget_messages(holder, _said_in([id]), messages)
        for holder in _unlinked(database):
            with contextlib.suppress(StorageError):
                forget_messages(holder, _said_in([id]) & _BEFORE_LINKS, messages)


def forget_messages(
    database: Database, scope: ColumnElement[bool], messages: Sequence[Message]
) -> None:
    """Erase the turns within `scope` that were stored from these messages."""
    c = memories.c
    texts = {
        message.content[:LONGEST_MEMORY].encode(errors="surrogatepass") for message in messages
    }
    with database.transaction() as connection:  # a turn with no origin is known by its text
        untied = select(c.id, c.text).where(scope, c.kind == "turn", c.origin.is_(None))
        alike = [id for id, text in connection.execute(untied) if text in texts]
    _erase(database, scope & (among(c.origin, set(map(origin_of, messages))) | among(c.id, alike)))


def _delete(
    database: Database, project_id: str, rows: Sequence[Delete], derived: ColumnElement[bool]
) -> None:
    # The other databases come first: if one fails, the deletion can still be repeated.
    holders = _linked(database, project_id)
    for holder in holders:
        _erase(holder, derived)
    for holder in _unlinked(database):
        with contextlib.suppress(StorageError):
            _erase(holder, derived & _BEFORE_LINKS)
    with erasing(database, derived) as connection:
        connection.execute(delete(memories).where(derived))
        for statement in rows:
            connection.execute(statement)
    for holder in holders:  # a run may have stored more meanwhile
        _erase(holder, derived)


def _erase(database: Database, which: ColumnElement[bool]) -> None:
    with database.transaction() as connection:
        if connection.scalar(select(memories.c.id).where(which).limit(1)) is None:
            return
    with erasing(database, which) as connection:
        connection.execute(delete(memories).where(which))


def _said_in(session_ids: Collection[str]) -> ColumnElement[bool]:
    return among(memories.c.session, session_ids) | among(memories.c.conversation, session_ids)


def _linked(database: Database, project_id: str) -> list[Database]:
    return [links.reach(location) for location in links.locations(database, project_id)]


def _unlinked(database: Database) -> list[Database]:
    return [other for other in opened() if other.has_legacy and other.location != database.location]
