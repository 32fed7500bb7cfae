"""`longthread sessions`. Each command imports what it needs when it runs."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from longthread.cli.options import ConfigFile, Folder, configure

if TYPE_CHECKING:
    from longthread.cli.stored import Found
    from longthread.messages import Message
    from longthread.thread.log import Log

app = typer.Typer(rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A session's name, or its id.")]
Project = Annotated[
    str | None, typer.Option("--project", metavar="NAME", help="Only in this project.")
]


@app.callback(invoke_without_command=True)
def sessions(context: typer.Context, folder: Folder = None, config_file: ConfigFile = None) -> None:
    """List, show, search, export, import and delete stored conversations."""
    context.with_resource(_errors_as_one_line())
    configure(config_file, folder)
    if context.invoked_subcommand is None:
        list_()


@app.command("list")
def list_(project: Project = None) -> None:
    """List sessions, the most recently changed first."""
    from longthread.cli.stored import SHORT_ID, listed
    from longthread.text import one_line

    found = listed(project)
    width = max((len(home.name) for home, _ in found), default=0)
    for home, info in found:
        changed = f"{info['updated_at'].astimezone():%Y-%m-%d %H:%M}"
        name = info["name"] or f"({one_line(home.opening_of(info['id']), 60)})"
        _print(f"{info['id'][:SHORT_ID]}  {changed}  {home.name:{width}}  {name}")
    if not found:
        typer.echo("There are no sessions yet.", err=True)


@app.command()
def show(name: Name, project: Project = None) -> None:
    """Print every message of the active branch, in full."""
    from longthread.cli.stored import find

    history = _log(find(name, project)).history
    for message in filter(None, [history.system, *history.messages.values()]):
        _print(f"{message.role} [{message.id}]")
        _print("".join(f"  {line}\n" for line in _text(message).splitlines()))


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORD...")], project: Project = None
) -> None:
    """Find the messages that hold all the words, in any case and on any branch."""
    from longthread.cli.stored import SHORT_ID, listed
    from longthread.messages import Message
    from longthread.text import one_line

    wanted, hits = [word.casefold() for word in words], 0
    for home, info in listed(project):
        for entry in _log((home, info)).entries:
            message = getattr(entry, "message", entry)
            if not isinstance(message, Message):
                continue
            folded = _text(message).casefold()
            if all(word in folded for word in wanted):
                start, hits = max(folded.index(wanted[0]) - 30, 0), hits + 1
                excerpt = "…" * bool(start) + one_line(_text(message)[start:], 100)
                where = f"{info['id'][:SHORT_ID]}  {info['name'] or '-'}"
                _print(f"{where}  {message.role} [{message.id}]  {excerpt}")
    if not hits:
        typer.echo("No message holds that.", err=True)
        raise typer.Exit(1)


@app.command()
def export(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The JSON file to write.")],
    project: Project = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write a whole session to a file that only you can read."""
    from longthread.cli.stored import find
    from longthread.errors import ConfigError

    home, info = find(name, project)
    if file.exists() and not force:
        raise ConfigError(f"{file} exists already: --force replaces it")
    home.get_session(id=info["id"], tool_hide_rules=()).export(file)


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
    from longthread.errors import NameTakenError
    from longthread.store import ChatSession

    try:
        session = ChatSession.import_from(file, project=project, name=name, tool_hide_rules=())
    except NameTakenError as error:
        raise NameTakenError(f"{error}: give another --name or --project") from None
    _print(f"Imported {session.name or session.id}, with {len(session.thread):,} messages.")


@app.command()
def delete(
    name: Name,
    project: Project = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Erase a session, and all that was derived from it."""
    from longthread.cli.keyboard import can_ask
    from longthread.cli.stored import find
    from longthread.errors import ConfigError
    from longthread.store import ChatSession

    home, info = find(name, project)
    if not yes:
        if not can_ask():
            raise ConfigError("with no terminal to ask on, delete needs --yes")
        label = info["name"] or info["id"]
        typer.confirm(f"Erase {label!r} of {home.name!r} for good?", abort=True, err=True)
    ChatSession.delete_by_id(info["id"])


@contextlib.contextmanager
def _errors_as_one_line() -> Iterator[None]:
    from longthread.cli.screen import open_screen
    from longthread.errors import LongthreadError

    screen = open_screen()
    try:
        yield
    except LongthreadError as error:
        screen.error(error)
        sys.exit(1)


def _log(found: Found) -> Log:
    home, info = found
    return home.get_session(id=info["id"], tool_hide_rules=()).thread.log


def _text(message: Message) -> str:
    from longthread.messages import calls_of

    media = (f"({part['type']})" for part in message.media)
    calls = (f"→ {call.name} {call.arguments}" for call in calls_of(message))
    return "\n".join(filter(None, [message.content, *media, *calls]))


def _print(text: str) -> None:
    from longthread.text import printable

    print(printable(text))
