"""The input and output of all commands: the terminal, files, and how errors are shown."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from longthread.encoding import well_formed
from longthread.errors import ConfigError, LongthreadError, MessageError
from longthread.text import printable

if TYPE_CHECKING:
    from longthread.wire.saved import Saved

STANDARD_STREAM = "-"


def print_result(text: str) -> None:
    """Print to standard output."""
    replace_unencodable()
    print(printable(text))


def print_notice(text: str) -> None:
    """Print one line to standard error."""
    typer.echo(" ".join(printable(text).split()), err=True)


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def confirm_erasing(what: str) -> None:
    if not has_terminal():
        raise ConfigError(f"with no terminal to ask on, erasing {what} needs --yes")
    typer.confirm(f"Erase {what} for good?", abort=True, err=True)


def replace_unencodable() -> None:
    """Standard output's encoding may lack some characters of a message."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors != "replace":
        sys.stdout.reconfigure(errors="replace")


@contextmanager
def errors_as_one_line() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # Typer exits quietly when the pipe's reader has gone.
        raise
    except LongthreadError as error:
        print_notice(f"Error: {error}")
        raise typer.Exit(1) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print_notice(f"Error: {place}{error.strerror or error}")
        raise typer.Exit(1) from None


def read_conversation(file: str, format: str | None) -> Saved:
    from longthread.wire import saved

    is_piped = file == STANDARD_STREAM
    if is_piped and sys.stdin.isatty():
        raise ConfigError("name a file, or pipe a conversation in")
    with nullcontext(sys.stdin.buffer) if is_piped else Path(file).open("rb") as source:
        data = source.read(saved.MOST_BYTES + 1)
    try:
        return saved.load(data, format)
    except MessageError as error:
        raise MessageError(f"{'standard input' if is_piped else file}: {error}") from None


def write_output(text: str, output: str, *, source: str) -> None:
    """Write UTF-8 to standard output, or to a file that only its owner can read."""
    data, path = well_formed(text).encode(), Path(output)
    if output == STANDARD_STREAM:
        typer.echo(data, nl=False)
        return
    if path.is_file():
        if Path(source).is_file() and path.samefile(source):
            raise ConfigError(f"{output} is the input, which would be lost; name another file")
        path.chmod(0o600)
    with open(output, "wb", opener=partial(os.open, mode=0o600)) as target:
        target.write(data)
