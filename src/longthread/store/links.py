"""Links two databases, when a project's sessions are in one and its memories in the other.

Each stores the other's location, so that any process can erase from both.
"""

from __future__ import annotations

from pathlib import Path

from sqlalchemy import exc, insert, select

from longthread.errors import StorageError
from longthread.store.database import Database, open_database, opened
from longthread.store.schema import links


def link(project_id: str, one: Database, other: Database) -> None:
    if one.location == other.location:
        return
    for here, there in (one, other), (other, one):
        row = {"project_id": project_id, "location": _relative_location(here, there)}
        try:
            with here.transaction() as connection:
                if not connection.execute(select(links).filter_by(**row)).first():
                    connection.execute(insert(links).values(row))
        except exc.IntegrityError:
            continue  # Another process was quicker.


def locations(database: Database, project_id: str | None = None) -> list[str]:
    """Where the linked databases of one project, or of all, are. Deleted files are left out."""
    chosen = select(links.c.location).distinct()
    with database.transaction() as connection:
        found = connection.scalars(
            chosen.filter_by(project_id=project_id) if project_id else chosen
        ).all()
    folder = database.path.parent if database.path else Path()
    files = [folder / location for location in found if "://" not in location]
    return [url for url in found if "://" in url] + [str(file) for file in files if file.exists()]


def open_linked(location: str) -> Database:
    """No password is stored, so a connection that this process already has is preferred."""
    known = (database for database in opened() if database.location == location)
    try:
        return next(known, None) or open_database(location)
    except StorageError as error:
        raise StorageError(
            f"a linked database cannot be reached; if it needs a password, set PGPASSWORD or "
            f"open a Memory on it first ({error})"
        ) from None


def _relative_location(here: Database, there: Database) -> str:
    """A file in the same folder is stored by name, so that the folder can be moved or copied."""
    if here.path and there.path and there.path.is_relative_to(here.path.parent):
        return str(there.path.relative_to(here.path.parent))
    return there.location
