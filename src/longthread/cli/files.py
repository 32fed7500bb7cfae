"""Input and output for the commands that work on a saved conversation."""

from __future__ import annotations

import os
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from longthread.errors import ConfigError, MessageError
from longthread.text import well_formed

if TYPE_CHECKING:
    from longthread.wire.saved import Saved

STANDARD = "-"

FormatOption = Annotated[
    Literal["openai", "anthropic"] | None,
    typer.Option("--from", help="The format of the messages. By default it is detected."),
]


def read_conversation(file: str, format: str | None) -> Saved:
    from longthread.wire import saved

    if file == STANDARD and sys.stdin.isatty():
        raise ConfigError("name a file, or pipe a conversation in")
    with nullcontext(sys.stdin.buffer) if file == STANDARD else Path(file).open("rb") as source:
        data = source.read(saved.MOST_BYTES + 1)
    try:
        return saved.load(data, format)
    except MessageError as error:
        raise MessageError(f"{'standard input' if file == STANDARD else file}: {error}") from None


def write(text: str, output: str, *, source: str) -> None:
    """UTF-8, to standard output or to a file that only its owner can read."""
    data, path = well_formed(text).encode(), Path(output)
    if output == STANDARD:
        typer.echo(data, nl=False)
        return
    if path.is_file():
        if Path(source).is_file() and path.samefile(source):
            raise ConfigError(f"{output} is the input, which would be lost; name another file")
        path.chmod(0o600)
    with open(output, "wb", opener=partial(os.open, mode=0o600)) as target:
        target.write(data)
