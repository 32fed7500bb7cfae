"""`longthread inspect`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

import typer

from longthread.cli.console import (
    STANDARD_STREAM,
    errors_as_one_line,
    print_notice,
    read_conversation,
    write_output,
)
from longthread.cli.options import FormatOption, Project, budget_option, model_option
from longthread.errors import ConfigError

_MAX_STEM_CHARS = 60  # A session's name may be too long for a file's name.


def inspect(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE|NAME",
            help="A saved conversation (- for standard input), or a stored session's name or id.",
        ),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="By default NAME.context.html, or with --json standard output.",
        ),
    ] = None,
    json: Annotated[
        bool, typer.Option("--json", "-j", help="Write the figures in place of the page.")
    ] = False,
    model: Annotated[
        str | None, model_option("By default the conversation's own, else openai/gpt-4.1.")
    ] = None,
    budget: Annotated[
        int | None, budget_option("By default what the model's window allows.")
    ] = None,
    project: Project = None,
    source_format: FormatOption = None,
) -> None:
    """Draw what the model saw at each step, and what it cost.

    A file is replayed through the engine. A stored session is shown as it happened.
    """
    from msgspec import to_builtins

    from longthread.inspection import inspect_saved, inspect_thread, page_of
    from longthread.wire.saved import json_text

    with errors_as_one_line():
        if project is None and _names_a_file(source):
            report = inspect_saved(read_conversation(source, source_format), model, budget)
            path = Path("conversation" if source == STANDARD_STREAM else source)
            title, stem = path.name, path.stem
        elif source_format:
            raise ConfigError(f"--from is for files, and there is no file {source!r}")
        else:
            from longthread.cli.sessions import find, load

            parent, info = find(source, project)
            thread = load(parent, info).thread
            report = inspect_thread(thread, model, budget)
            title = info["name"] or info["id"]
            stem = re.sub(r"\W+", "-", title).strip("-")[:_MAX_STEM_CHARS] or info["id"]
        if json:
            text = json_text(to_builtins(report.figures))
            write_output(text, output or STANDARD_STREAM, source=source)
            return
        output = output or f"{stem}.context.html"
        write_output(page_of(report, title), output, source=source)
        if output != STANDARD_STREAM:
            print_notice(f"Wrote {Path(output).absolute().as_uri()}")


def _names_a_file(source: str) -> bool:
    path = Path(source)
    is_there = path.exists() and not path.is_dir()
    return is_there or source == STANDARD_STREAM or path.suffix in (".json", ".jsonl")
