"""`longthread sessions`, and how any command finds the stored session that it is given."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from longthread.cli.console import confirm_erasing, errors_as_one_line, print_notice, print_result
from longthread.cli.options import ConfigFile, Folder, Project, configure
from longthread.errors import ConfigError, NameTakenError, NotFoundError
from longthread.text import one_line

if TYPE_CHECKING:
    from longthread.messages import Message
    from longthread.store import ChatProject, ChatSession
    from longthread.store.rows import SessionInfo

SHORT_ID_CHARS = 8  # This much of a random id is enough to tell one user's sessions apart.
_OPENING_CHARS = 60  # A session without a name is listed by its first words, on one line.
_EXCERPT_CHARS = 100  # Each search result is one line.
_CHARS_BEFORE_MATCH = 30  # A result shows a few words before the match.

app = typer.Typer(rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A session's name, or its id.")]


@app.callback(invoke_without_command=True)
def sessions(context: typer.Context, folder: Folder = None, config_file: ConfigFile = None) -> None:
    """List, show, search, export, import and delete stored conversations."""
    context.with_resource(errors_as_one_line())
    configure(config_file, folder)
    if context.invoked_subcommand is None:
        list_()


@app.command("list")
def list_(project: Project = None) -> None:
    """List sessions, the most recently changed first."""
    found = list_sessions(project)
    width = max((len(parent.name) for parent, _ in found), default=0)
    for parent, info in found:
        changed = f"{info['updated_at'].astimezone():%Y-%m-%d %H:%M}"
        name = info["name"] or f"({one_line(parent.opening_of(info['id']), _OPENING_CHARS)})"
        print_result(f"{info['id'][:SHORT_ID_CHARS]}  {changed}  {parent.name:{width}}  {name}")
    if not found:
        print_notice("There are no sessions yet.")


@app.command()
def show(name: Name, project: Project = None) -> None:
    """Print every message of the active branch, in full."""
    history = load(*find(name, project)).thread.log.history
    for message in filter(None, [history.system, *history.messages.values()]):
        print_result(f"{message.role} [{message.id}]")
        print_result("".join(f"  {line}\n" for line in _text(message).splitlines()))


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORD...")], project: Project = None
) -> None:
    """Find the messages that hold all the words, in any case and on any branch."""
    from longthread.messages import Message

    wanted, hits = [word.casefold() for word in words], 0
    for parent, info in list_sessions(project):
        for entry in load(parent, info).thread.log.entries:
            message = getattr(entry, "message", entry)
            if not isinstance(message, Message):
                continue
            folded = _text(message).casefold()
            if all(word in folded for word in wanted):
                hits += 1
                start = max(folded.index(wanted[0]) - _CHARS_BEFORE_MATCH, 0)
                excerpt = ("…" if start else "") + one_line(_text(message)[start:], _EXCERPT_CHARS)
                where = f"{info['id'][:SHORT_ID_CHARS]}  {info['name'] or '-'}"
                print_result(f"{where}  {message.role} [{message.id}]  {excerpt}")
    if not hits:
        print_notice("No message holds that.")
        raise typer.Exit(1)


@app.command()
def export(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The JSON file to write.")],
    project: Project = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write a whole session to a file that only you can read."""
    parent, info = find(name, project)
    if file.exists() and not force:
        raise ConfigError(f"{file} exists already: --force replaces it")
    load(parent, info).export(file)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `export` wrote.")],
    project: Annotated[
        str | None, typer.Option("--project", metavar="NAME", help="Into another project.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Under another name.")
    ] = None,
) -> None:
    """Store an exported session: all of it, or nothing."""
    from longthread.store import ChatSession

    try:
        session = ChatSession.import_from(file, project=project, name=name, tool_hide_rules=())
    except NameTakenError as error:
        raise NameTakenError(f"{error}: give another --name or --project") from None
    print_result(f"Imported {session.name or session.id}, with {len(session.thread):,} messages.")


@app.command()
def delete(
    name: Name,
    project: Project = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Erase a session, and all that was derived from it."""
    from longthread.store import ChatSession

    parent, info = find(name, project)
    if not yes:
        confirm_erasing(f"{info['name'] or info['id']!r} of {parent.name!r}")
    ChatSession.delete_by_id(info["id"])


def _text(message: Message) -> str:
    from longthread.messages import calls_of

    media = (f"({part['type']})" for part in message.media)
    calls = (f"→ {call.name} {call.arguments}" for call in calls_of(message))
    return "\n".join(filter(None, [message.content, *media, *calls]))


def list_sessions(project: str | None) -> list[tuple[ChatProject, SessionInfo]]:
    """The sessions of one project or of all, the most recently changed first."""
    from longthread.store import ChatProject

    projects = ChatProject.list_all() if project is None else [ChatProject.get(name=project)]
    found = [(p, info) for p in projects for info in p.list_sessions()]
    return sorted(found, key=lambda pair: pair[1]["updated_at"], reverse=True)


def find(name: str, project: str | None) -> tuple[ChatProject, SessionInfo]:
    """The session with this name, or else the one whose id starts with it."""
    sessions = list_sessions(project)
    found = [pair for pair in sessions if name and pair[1]["name"] == name] or [
        pair for pair in sessions if len(name) >= SHORT_ID_CHARS and pair[1]["id"].startswith(name)
    ]
    if not found:
        raise NotFoundError(f"there is no session {name!r}; `longthread sessions` lists them")
    if len(found) > 1:
        ids = ", ".join(f"{info['id']} in {p.name}" for p, info in found)
        raise ConfigError(f"{name!r} could be {ids}: give the id, or --project")
    return found[0]


def load(parent: ChatProject, info: SessionInfo) -> ChatSession:
    """Load a session for reading. That needs no hide rules, whose functions are not stored."""
    return parent.get_session(id=info["id"], tool_hide_rules=())
