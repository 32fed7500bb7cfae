"""What stored logs quote of memories. It is erased together with those memories."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import cast

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, bindparam, func, select, update

from longthread.context.entries import Recalled
from longthread.store import codec
from longthread.store.schema import entries, memories, sessions, users

_RECALLED = b'{"type":"recalled"'


@contextlib.contextmanager
def unquoting(connection: Connection, changing: ColumnElement[bool]) -> Iterator[None]:
    """Around a change to these memories. Nothing else ever rewrites an entry."""
    names = select(memories.c.user).where(changing).correlate(None)
    # Their other writers wait, or one could write back what the other has erased.
    connection.execute(update(users).where(users.c.name.in_(names)).values(writes=users.c.writes))
    theirs = sessions.c.id.in_(select(memories.c.session).where(memories.c.user.in_(names)))
    is_recalled = func.substr(entries.c.data, 1, len(_RECALLED)) == _RECALLED
    rows = connection.execute(select(entries).join(sessions).where(theirs, is_recalled))
    found = [(row, cast(Recalled, codec.decode(row.data))) for row in rows]
    yield
    ids = {id for _, entry in found for id in (*entry.stored, *(q.id for q in entry.memories))}
    texts = _texts(connection, ids)
    for row, entry in found:
        # Sessions are found by their turns, so an erased turn takes what it brought to mind.
        has_turn = not texts.keys().isdisjoint(entry.stored)
        left = tuple(quote for quote in entry.memories if has_turn and quote.is_in(texts))
        if left != entry.memories:
            change = update(entries).filter_by(session=row.session, position=row.position)
            connection.execute(change.values(data=codec.encode(replace(entry, memories=left))))


def _texts(connection: Connection, ids: set[int]) -> dict[int, str]:
    # Written into the statement, as there may be more than a database takes as parameters.
    listed = memories.c.id.in_(bindparam("ids", list(ids), expanding=True, literal_execute=True))
    rows = connection.execute(select(memories.c.id, memories.c.text).where(listed))
    return {id: text.decode(errors="surrogatepass") for id, text in rows}
