"""`longthread memory`. Each command imports what it needs when it runs."""

from __future__ import annotations

import contextlib
import getpass
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from longthread import config
from longthread.cli.console import confirm_erasing, errors_as_one_line, print_notice, print_result
from longthread.cli.options import ConfigFile, Folder, User, configure, model_option
from longthread.errors import ConfigError, NotFoundError
from longthread.text import one_line

if TYPE_CHECKING:
    from longthread.memory.memory import Memory
    from longthread.memory.records import Record

app = typer.Typer(rich_markup_mode=None)

_PREVIEW_CHARS = 200  # A list shows the start of each memory, and `show` all of it.

Id = Annotated[int, typer.Argument(metavar="ID")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, metavar="N", help="At most so many.")]


class Kind(StrEnum):
    turn = "turn"
    episode = "episode"
    fact = "fact"


@app.callback(invoke_without_command=True)
def memory(
    context: typer.Context,
    user: User = None,
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="The user's memory in this pipeline.")
    ] = None,
    folder: Folder = None,
    config_file: ConfigFile = None,
) -> None:
    """List, search, correct and forget what is remembered of you."""
    context.with_resource(errors_as_one_line())
    configure(config_file, folder, user)
    context.obj = project
    if context.invoked_subcommand is None:
        list_(context)


@app.command("list")
def list_(
    context: typer.Context,
    kind: Annotated[Kind | None, typer.Option(help="Only this kind.")] = None,
    limit: Limit = 50,
) -> None:
    """List the newest memories."""
    from longthread.memory.records import KINDS

    kinds = [name for name in KINDS if kind in (None, name)]
    memory = open_memory(context.obj)
    if not _print_records(memory.list(kinds=kinds, limit=limit)):
        print_notice("Nothing is remembered yet.")
    _mention_projects(memory)


@app.command()
def search(
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="WORD...")],
    limit: Limit = 10,
) -> None:
    """Find memories, the best first."""
    if not _print_records(open_memory(context.obj).search(" ".join(words), limit)):
        print_notice("No memory matches that.")
        raise typer.Exit(1)


@app.command()
def show(context: typer.Context, id: Id) -> None:
    """Print a memory in full, and the turns that it came from."""
    memory = open_memory(context.obj)
    record = memory.get(id)
    print_result(record.text)
    if record.tags:
        print_result(f"Tags: {', '.join(record.tags)}")
    if record.sources:
        print_result("From:")
        for source in record.sources:
            with contextlib.suppress(NotFoundError):  # The source may be in another project.
                _print_records([memory.get(source)])


@app.command()
def correct(
    context: typer.Context, id: Id, text: Annotated[str, typer.Argument(metavar="TEXT")]
) -> None:
    """Replace a memory's text."""
    open_memory(context.obj).correct(id, text)


@app.command()
def forget(
    context: typer.Context,
    id: Annotated[int | None, typer.Argument(metavar="[ID]")] = None,
    everything: Annotated[bool, typer.Option("--all", help="All of this user's.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before --all.")] = False,
) -> None:
    """Erase a memory and the turns that it came from. A fact leaves the other facts."""

    if everything == (id is not None):
        raise ConfigError("give either an ID or --all")
    memory = open_memory(context.obj)
    if id is not None:
        memory.forget(id)
        return
    if not yes:
        confirm_erasing(f"all memories of {memory.user!r}")
    memory.forget_all()
    _mention_projects(memory)


@app.command()
def flush(
    context: typer.Context,
    model: Annotated[str | None, model_option("By default, as configured.")] = None,
) -> None:
    """Have a model write the summaries and facts that are still due."""
    print_result(f"Episodes summarised: {open_memory(context.obj, model).flush()}")


def open_memory(project: str | None = None, model: str | None = None) -> Memory:
    from longthread.memory.memory import Memory
    from longthread.store import ChatProject

    parent = None if project is None else ChatProject.get(name=project)
    return Memory(user=config.own("user") or getpass.getuser(), project=parent, model=model)


def _mention_projects(memory: Memory) -> None:
    """Point out the user's memories in projects, which would otherwise go unnoticed."""
    from longthread.store import ChatProject

    if not memory.project and (ids := memory.records.projects()):
        known = {project.id: repr(project.name) for project in ChatProject.list_all()}
        names = sorted({known.get(id, "a project of another database") for id in ids})
        print_notice(f"{memory.user!r} also has memories in {', '.join(names)}: see --project.")


def _print_records(records: Iterable[Record]) -> bool:
    """Print a line for each. Returns whether there were any."""
    from longthread.memory.records import label

    lines = [f"{r.id:>5}  {label(r):26}  {one_line(r.text, _PREVIEW_CHARS)}" for r in records]
    for line in lines:
        print_result(line)
    return bool(lines)
