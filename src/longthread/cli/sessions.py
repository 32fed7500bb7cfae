"""`longthread sessions`. Each command imports what it needs when it runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from longthread.cli.options import ConfigFile, Folder, Project, configure
from longthread.cli.output import confirm_erasing, errors_as_one_line, put, say
from longthread.errors import ConfigError, NameTakenError
from longthread.text import one_line

if TYPE_CHECKING:
    from longthread.messages import Message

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
    from longthread.cli.stored import SHORT_ID, listed

    found = listed(project)
    width = max((len(home.name) for home, _ in found), default=0)
    for home, info in found:
        changed = f"{info['updated_at'].astimezone():%Y-%m-%d %H:%M}"
        name = info["name"] or f"({one_line(home.opening_of(info['id']), 60)})"
        put(f"{info['id'][:SHORT_ID]}  {changed}  {home.name:{width}}  {name}")
    if not found:
        say("There are no sessions yet.")


@app.command()
def show(name: Name, project: Project = None) -> None:
    """Print every message of the active branch, in full."""
    from longthread.cli.stored import find, load

    history = load(*find(name, project)).thread.log.history
    for message in filter(None, [history.system, *history.messages.values()]):
        put(f"{message.role} [{message.id}]")
        put("".join(f"  {line}\n" for line in _text(message).splitlines()))


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORD...")], project: Project = None
) -> None:
    """Find the messages that hold all the words, in any case and on any branch."""
    from longthread.cli.stored import SHORT_ID, listed, load
    from longthread.messages import Message

    wanted, hits = [word.casefold() for word in words], 0
    for home, info in listed(project):
        for entry in load(home, info).thread.log.entries:
            message = getattr(entry, "message", entry)
            if not isinstance(message, Message):
                continue
            folded = _text(message).casefold()
            if all(word in folded for word in wanted):
                hits += 1
                start = max(folded.index(wanted[0]) - 30, 0)
                excerpt = ("…" if start else "") + one_line(_text(message)[start:], 100)
                where = f"{info['id'][:SHORT_ID]}  {info['name'] or '-'}"
                put(f"{where}  {message.role} [{message.id}]  {excerpt}")
    if not hits:
        say("No message holds that.")
        raise typer.Exit(1)


@app.command()
def export(
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The JSON file to write.")],
    project: Project = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write a whole session to a file that only you can read."""
    from longthread.cli.stored import find, load

    home, info = find(name, project)
    if file.exists() and not force:
        raise ConfigError(f"{file} exists already: --force replaces it")
    load(home, info).export(file)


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
    put(f"Imported {session.name or session.id}, with {len(session.thread):,} messages.")


@app.command()
def delete(
    name: Name,
    project: Project = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Erase a session, and all that was derived from it."""
    from longthread.cli.stored import find
    from longthread.store import ChatSession

    home, info = find(name, project)
    if not yes:
        confirm_erasing(f"{info['name'] or info['id']!r} of {home.name!r}")
    ChatSession.delete_by_id(info["id"])


def _text(message: Message) -> str:
    from longthread.messages import calls_of

    media = (f"({part['type']})" for part in message.media)
    calls = (f"→ {call.name} {call.arguments}" for call in calls_of(message))
    return "\n".join(filter(None, [message.content, *media, *calls]))
