"""Erases sessions, projects and memories, with every copy of their text in any linked database.

A message may have been stored as a memory, and a memory may be quoted in a session's log.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import cast

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, Delete, delete, func, select, update

from longthread.context.entries import Recalled
from longthread.encoding import exact_bytes, exact_text
from longthread.errors import StorageError
from longthread.messages import Message
from longthread.store import codec, links, schema
from longthread.store.database import Database, among, opened
from longthread.store.schema import entries, memories, projects, sessions, users

# Memory keeps this much of a message. Erasure needs it too, to find old turns by their text.
MAX_TURN_CHARS = 100_000
# Format 0002 stored no links, so its memories are looked for in the databases that are open. Those
# with a `session` belong to a session of their own database, which may be an import of this one.
_BEFORE_LINKS = memories.c.session.is_(None) & schema.IS_LEGACY


_RECALLED = b'{"type":"recalled"'
_log = logging.getLogger("longthread")

# Given the ids of memories, it returns the owner and text of each that still exists.
_Lookup = Callable[[set[int]], Mapping[int, tuple[str, str]]]


def origin_of(message: Message) -> str:
    """The hash that ties a turn to its message. It covers the text, as callers may reuse an id."""
    said = exact_bytes(f"{message.id}\0{message.content}")
    return hashlib.blake2b(said, digest_size=12).hexdigest()


def project_of(database: Database, session_id: str) -> str | None:
    """The id of a session's project; None if there is no such session."""
    with database.transaction() as connection:
        found = connection.scalar(select(sessions.c.project_id).filter_by(id=session_id))
    return str(found) if found else None


def delete_session(database: Database, id: str) -> bool:
    """Returns whether the session existed."""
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
        for other in [database, *_linked(database, project_id)]:
            forget_messages(other, _said_in([id]), messages)
        for other in _unlinked(database):
            with contextlib.suppress(StorageError):
                forget_messages(other, _said_in([id]) & _BEFORE_LINKS, messages)


def forget_messages(
    database: Database, scope: ColumnElement[bool], messages: Sequence[Message]
) -> None:
    """Erase the turns within `scope` that were stored from these messages."""
    c = memories.c
    texts = {exact_bytes(message.content[:MAX_TURN_CHARS]) for message in messages}
    with database.transaction() as connection:  # A turn with no origin is matched by its text.
        without_origin = select(c.id, c.text).where(scope, c.kind == "turn", c.origin.is_(None))
        same_text = [id for id, text in connection.execute(without_origin) if text in texts]
    _erase(
        database, scope & (among(c.origin, set(map(origin_of, messages))) | among(c.id, same_text))
    )


def _delete(
    database: Database, project_id: str, rows: Sequence[Delete], derived: ColumnElement[bool]
) -> None:
    # The other databases come first: if one fails, the deletion can still be repeated.
    linked = _linked(database, project_id)
    for other in linked:
        _erase(other, derived)
    for other in _unlinked(database):
        with contextlib.suppress(StorageError):
            _erase(other, derived & _BEFORE_LINKS)
    with erasing(database, derived) as connection:
        connection.execute(delete(memories).where(derived))
        for statement in rows:
            connection.execute(statement)
    for other in linked:  # A run may have stored more meanwhile.
        _erase(other, derived)


def _erase(database: Database, which: ColumnElement[bool]) -> None:
    with database.transaction() as connection:
        if connection.scalar(select(memories.c.id).where(which).limit(1)) is None:
            return
    with erasing(database, which) as connection:
        connection.execute(delete(memories).where(which))


def _said_in(session_ids: Collection[str]) -> ColumnElement[bool]:
    return among(memories.c.session, session_ids) | among(memories.c.conversation, session_ids)


def _linked(database: Database, project_id: str) -> list[Database]:
    return [links.open_linked(location) for location in links.locations(database, project_id)]


def _unlinked(database: Database) -> list[Database]:
    return [other for other in opened() if other.has_legacy and other.location != database.location]


@contextlib.contextmanager
def erasing(database: Database, changing: ColumnElement[bool]) -> Iterator[Connection]:
    """A transaction for changing these memories. Afterwards no log or file has their old text.

    This is the only place where a stored log entry is ever rewritten.
    """
    names = select(memories.c.user).where(changing).correlate(None)
    conversations = select(memories.c.session, memories.c.conversation).where(
        memories.c.user.in_(names)
    )
    with database.transaction() as connection:
        # The owners' other writers wait, so that none builds on what is being erased.
        lock = update(users).where(users.c.name.in_(names)).values(writes=users.c.writes + 1)
        connection.execute(lock)
        quoting = {id for row in connection.execute(conversations.distinct()) for id in row if id}
        yield connection
        _remove_quotes(connection, quoting, lambda ids: _look_up(connection, ids))
    database.scrub()
    for location in links.locations(database) if quoting else ():
        try:
            _remove_quotes_elsewhere(links.open_linked(location), quoting, database)
        except StorageError as error:
            _log.warning("sessions may still quote what was erased: %s", error)


def _remove_quotes_elsewhere(
    home: Database, session_ids: Collection[str], memory: Database
) -> None:
    with home.transaction() as connection, memory.transaction() as reading:
        changed = _remove_quotes(connection, session_ids, lambda ids: _look_up(reading, ids))
    if changed:
        home.scrub()


def _remove_quotes(connection: Connection, session_ids: Collection[str], look_up: _Lookup) -> bool:
    """Rewrite the entries that quote what is no longer there. Returns whether there were any."""
    is_recalled = func.substr(entries.c.data, 1, len(_RECALLED)) == _RECALLED
    chosen = select(entries).join(sessions).where(among(sessions.c.id, session_ids), is_recalled)
    found = [(row, cast(Recalled, codec.decode(row.data))) for row in connection.execute(chosen)]
    known = look_up({id for _, e in found for id in (*e.stored, *(q.id for q in e.memories))})
    changed = False
    for row, entry in found:
        # Sessions are found by their turns, so erasing a turn must remove what was recalled for it.
        owners = {known[id][0] for id in entry.stored if id in known}
        quoted = (quote.id for quote in entry.memories if quote.id in known)
        texts = {id: known[id][1] for id in quoted if known[id][0] in owners}
        left = tuple(quote for quote in entry.memories if quote.is_in(texts))
        if left != entry.memories:
            unchanged = update(entries).filter_by(**row._asdict())
            data = codec.encode(replace(entry, memories=left))
            if not connection.execute(unchanged.values(data=data)).rowcount:
                _remove_quotes(connection, session_ids, look_up)  # Another erasure was first.
                return True
            changed = True
    return changed


def _look_up(connection: Connection, ids: set[int]) -> dict[int, tuple[str, str]]:
    chosen = select(memories.c.id, memories.c.user, memories.c.text)
    rows = connection.execute(chosen.where(among(memories.c.id, ids)))
    return {id: (owner, exact_text(text)) for id, owner, text in rows}
