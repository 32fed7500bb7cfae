"""Moves memories from format 0002, which had no projects, into the project that they came from.

A memory goes to the project of its conversation. One that cannot be placed stays the user's own.
"""

from __future__ import annotations

from collections import defaultdict
from urllib.parse import unquote

from sqlalchemy import Connection, delete, exists, func, inspect, select, update
from sqlalchemy import column as sql_column
from sqlalchemy import table as sql_table

from longthread.memory.records import Records
from longthread.store import ChatProject, links
from longthread.store.database import Database, among
from longthread.store.erasure import erasing
from longthread.store.schema import IS_LEGACY, memories, passages, sessions, sources, users

_CONVERSATION = func.coalesce(memories.c.session, memories.c.conversation)
_VECTORS = sql_table("longthread_vectors", sql_column("passage"), sql_column("user"))


def move_legacy_memories(project: ChatProject, database: Database, user: str | None = None) -> None:
    """Move the memories in `database`, of one user or of all, that are the project's."""
    if not database.has_legacy:
        return
    with_legacy = select(users.c.name).where(users.c.last_legacy.is_not(None))
    with database.transaction() as connection:
        names = connection.scalars(with_legacy.filter_by(name=user) if user else with_legacy).all()
        ids = connection.scalars(select(users.c.project_id).distinct()).all() if names else ()
    conversations = _conversations(project.database) if names else {}
    for name in names:
        by_project = conversations.get(name, {})
        if project.id not in by_project:
            continue
        own = Records(database, name)
        elsewhere = among(users.c.name, [Records(database, name, id).owner for id in ids if id])
        with database.transaction() as connection:
            is_shared = len(by_project) > 1 or connection.scalar(select(exists().where(elsewhere)))
            moving = _belonging_to_project(
                connection, own, by_project[project.id], is_shared=bool(is_shared)
            )
        if moving:
            links.link(project.id, project.database, database)
            _move(moving, own, Records(database, name, project.id))


def _conversations(database: Database) -> dict[str, dict[str, set[str]]]:
    """The ids of the sessions, by the user that a pipeline would take them for, and by project."""
    found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    named = select(sessions.c.id, sessions.c.project_id, sessions.c.name)
    with database.transaction() as connection:
        for id, project_id, name in connection.execute(named.where(sessions.c.name.is_not(None))):
            user, has_user, _ = name.partition("/")  # Without one, the session is its own user.
            found[unquote(user) if has_user else id][project_id].add(id)
    return found


def _belonging_to_project(
    connection: Connection, own: Records, conversations: set[str], *, is_shared: bool
) -> set[int]:
    """The ids to move. `is_shared` says whether another project has a user of the same name."""
    mine = memories.c.user == own.owner
    legacy = connection.execute(select(memories.c.id, _CONVERSATION).where(mine, IS_LEGACY)).all()
    said_here = {id for id, said_in in legacy if said_in in conversations}
    # A memory added by hand has no conversation. It moves if no other project can have used it.
    is_only_project = all(said_in is None or said_in in conversations for _, said_in in legacy)
    if is_only_project and not is_shared:
        said_here = {id for id, _ in legacy}
    # A summary or a fact follows its turns, also if it was written after the upgrade.
    derived = select(sources).join(memories, memories.c.id == sources.c.memory).where(mine)
    turns = defaultdict(set)
    for id, turn in connection.execute(derived.where(memories.c.kind != "turn")):
        turns[id].add(turn)
    return said_here | {id for id, cited in turns.items() if cited <= said_here}


def _move(ids: set[int], own: Records, theirs: Records) -> None:
    moving = among(memories.c.id, ids) & (memories.c.user == own.owner)
    with erasing(own.database, moving) as connection:  # This removes other projects' quotes.
        theirs.lock(connection)
        connection.execute(update(memories).where(moving).values(user=theirs.owner))
        indexed = among(passages.c.memory, ids)
        connection.execute(update(passages).where(indexed).values(user=theirs.owner))
        if inspect(connection).has_table(_VECTORS.name):
            embedded = _VECTORS.c.passage.in_(select(passages.c.id).where(indexed))
            connection.execute(update(_VECTORS).where(embedded).values(user=theirs.owner))
        _separate(connection, own.owner, theirs.owner)
        left = select(memories.c.id).where(memories.c.user == own.owner, IS_LEGACY).limit(1)
        if connection.scalar(left) is None:
            connection.execute(update(users).filter_by(name=own.owner).values(last_legacy=None))
        # Each process then loads its copies of both indexes again.
        both = update(users).where(users.c.name.in_([own.owner, theirs.owner]))
        connection.execute(both.values(erased=users.c.erased + 1))


def _separate(connection: Connection, *owners: str) -> None:
    """Undo the effects that the owners' memories had on each other while they were one."""
    other, c = memories.alias(), memories.c
    foreign = other.c.user != c.user
    replaced = select(other.c.id).where(other.c.id == c.superseded_by, foreign).exists()
    connection.execute(
        update(memories).where(c.user.in_(owners), replaced).values(superseded_by=None)
    )
    # A reply may repeat what was recalled for it from the other owner, and so may the summary of
    # that reply. They are kept, but marked as superseded by themselves to hide them.
    cites = select(sources.c.memory).join(memories, c.id == sources.c.memory)
    cites = cites.join(other, other.c.id == sources.c.turn).where(c.user.in_(owners))
    repeats = set(connection.scalars(cites.where(foreign)))
    repeats |= set(connection.scalars(cites.where(among(other.c.id, repeats))))
    connection.execute(update(memories).where(among(c.id, repeats)).values(superseded_by=c.id))
    connection.execute(delete(passages).where(among(passages.c.memory, repeats)))
