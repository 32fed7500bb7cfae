"""What stored logs quote of memories. It is erased together with those memories."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import cast

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, bindparam, func, select, update

from longthread.context.entries import Recalled, Recollection
from longthread.store import codec
from longthread.store.schema import entries, memories, sessions

_RECALLED = b'{"type":"recalled"'


def still_held(
    connection: Connection, user: str, quotes: Collection[Recollection]
) -> set[Recollection]:
    """Those that the user's memory has neither forgotten nor corrected."""
    texts = _texts(connection, user, {quote.id for quote in quotes})
    return {quote for quote in quotes if quote.text in texts.get(quote.id, "")}


@contextlib.contextmanager
def unquoting(connection: Connection, whose: ColumnElement[bool]) -> Iterator[None]:
    """Around a change to these memories. Nothing else ever rewrites an entry."""
    with contextlib.ExitStack() as stack:
        for user in connection.scalars(select(memories.c.user).where(whose).distinct()).all():
            stack.enter_context(_unquoting(connection, user))
        yield


@contextlib.contextmanager
def _unquoting(connection: Connection, user: str) -> Iterator[None]:
    # A session is found by the user's turns in it. So that none is lost sight of, an erased turn
    # takes with it what it brought to mind.
    theirs = sessions.c.id.in_(select(memories.c.session).filter_by(user=user))
    is_recalled = func.substr(entries.c.data, 1, len(_RECALLED)) == _RECALLED
    rows = connection.execute(select(entries).join(sessions).where(theirs, is_recalled))
    found = [(row, cast(Recalled, codec.decode(row.data))) for row in rows]
    held = still_held(connection, user, {quote for _, entry in found for quote in entry.memories})
    yield
    gone = held - still_held(connection, user, held)
    turns = _texts(connection, user, {id for _, entry in found for id in entry.stored})
    for row, entry in found:
        erased = held if turns.keys().isdisjoint(entry.stored) else gone
        if (left := tuple(q for q in entry.memories if q not in erased)) != entry.memories:
            change = update(entries).filter_by(session=row.session, position=row.position)
            connection.execute(change.values(data=codec.encode(replace(entry, memories=left))))


def _texts(connection: Connection, user: str, ids: set[int]) -> dict[int, str]:
    # Written into the statement, as there may be more than a database takes as parameters.
    listed = memories.c.id.in_(bindparam("ids", list(ids), expanding=True, literal_execute=True))
    rows = connection.execute(
        select(memories.c.id, memories.c.text).filter_by(user=user).where(listed)
    )
    return {id: text.decode(errors="surrogatepass") for id, text in rows}
