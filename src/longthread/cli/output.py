"""The lines that commands print, what they ask, and how they fail."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from longthread.errors import ConfigError, LongthreadError
from longthread.text import printable


def put(text: str) -> None:
    """A result, on standard output."""
    replace_unencodable()
    print(printable(text))


def say(text: str) -> None:
    """One line on standard error."""
    typer.echo(" ".join(printable(text).split()), err=True)


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def confirm_erasing(what: str) -> None:
    if not can_ask():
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
    except BrokenPipeError:  # typer ends quietly when the reader has had enough
        raise
    except LongthreadError as error:
        say(f"Error: {error}")
        raise typer.Exit(1) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        say(f"Error: {place}{error.strerror or error}")
        raise typer.Exit(1) from None
