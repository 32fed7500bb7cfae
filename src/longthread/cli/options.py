"""The options that several commands take."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from longthread.config.schema import Config

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config-file", metavar="FILE", help="TOML, JSON or YAML [longthread.toml]."),
]
Folder = Annotated[
    Path | None, typer.Option("--folder", metavar="FOLDER", help="Where the database is kept.")
]
User = Annotated[
    str | None, typer.Option("--user", metavar="NAME", help="Whose memory [your login name].")
]
Project = Annotated[
    str | None, typer.Option("--project", metavar="NAME", help="Only in this project.")
]
FormatOption = Annotated[
    Literal["openai", "anthropic"] | None,
    typer.Option("--from", help="The format of the messages. By default it is detected."),
]


def model_option(help: str) -> Any:
    return typer.Option("--model", "-m", metavar="PROVIDER/MODEL", help=help)


def budget_option(help: str) -> Any:
    return typer.Option("--budget", min=1, metavar="TOKENS", help=help)


def configure(file: Path | None, folder: Path | None, user: str | None = None) -> Config:
    from longthread.config.schema import init_config

    given = {"folder_path": folder, "user": user}
    return init_config(_config_file=file, **{k: v for k, v in given.items() if v is not None})
