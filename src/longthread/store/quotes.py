"""What stored logs quote of memories. It is erased together with those memories."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import cast

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, func, select, update

from longthread.context.entries import Recalled
from longthread.errors import StorageError
from longthread.store import codec, links
from longthread.store.database import Database, among
from longthread.store.schema import entries, memories, sessions, users

_RECALLED = b'{"type":"recalled"'
_log = logging.getLogger("longthread")

# For each of these memories that still exists, its owner and its text.
_Lookup = Callable[[set[int]], Mapping[int, tuple[str, str]]]


@contextlib.contextmanager
def erasing(database: Database, changing: ColumnElement[bool]) -> Iterator[Connection]:
    """A transaction that changes these memories, after which no quote or file has the old text.

    Nothing else ever rewrites an entry.
    """
    names = select(memories.c.user).where(changing).correlate(None)
    places = select(memories.c.session, memories.c.conversation).where(memories.c.user.in_(names))
    with database.transaction() as connection:
        # Their other writers wait, so that none builds on what is being erased.
        lock = update(users).where(users.c.name.in_(names)).values(writes=users.c.writes + 1)
        connection.execute(lock)
        quoting = {id for row in connection.execute(places.distinct()) for id in row if id}
        yield connection
        _unquote(connection, quoting, lambda ids: _look_up(connection, ids))
    database.scrub()
    for location in links.locations(database) if quoting else ():
        try:
            _unquote_elsewhere(links.reach(location), quoting, database)
        except StorageError as error:
            _log.warning("sessions may still quote what was erased: %s", error)


def _unquote_elsewhere(home: Database, session_ids: Collection[str], memory: Database) -> None:
    with home.transaction() as connection, memory.transaction() as reading:
        changed = _unquote(connection, session_ids, lambda ids: _look_up(reading, ids))
    if changed:
        home.scrub()


def _unquote(connection: Connection, session_ids: Collection[str], look_up: _Lookup) -> bool:
    """Rewrite the entries that quote what is no longer there. Returns whether there were any."""
    is_recalled = func.substr(entries.c.data, 1, len(_RECALLED)) == _RECALLED
    chosen = select(entries).join(sessions).where(among(sessions.c.id, session_ids), is_recalled)
    found = [(row, cast(Recalled, codec.decode(row.data))) for row in connection.execute(chosen)]
    known = look_up({id for _, e in found for id in (*e.stored, *(q.id for q in e.memories))})
    changed = False
    for row, entry in found:
        # Sessions are found by their turns, so an erased turn takes what it brought to mind.
        owners = {known[id][0] for id in entry.stored if id in known}
        quoted = (quote.id for quote in entry.memories if quote.id in known)
        texts = {id: known[id][1] for id in quoted if known[id][0] in owners}
        left = tuple(quote for quote in entry.memories if quote.is_in(texts))
        if left != entry.memories:
            unchanged = update(entries).filter_by(**row._asdict())
            data = codec.encode(replace(entry, memories=left))
            if not connection.execute(unchanged.values(data=data)).rowcount:
                _unquote(connection, session_ids, look_up)  # another erasure got there first
                return True
            changed = True
    return changed


def _look_up(connection: Connection, ids: set[int]) -> dict[int, tuple[str, str]]:
    chosen = select(memories.c.id, memories.c.user, memories.c.text)
    rows = connection.execute(chosen.where(among(memories.c.id, ids)))
    return {id: (owner, text.decode(errors="surrogatepass")) for id, owner, text in rows}
