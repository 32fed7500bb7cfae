"""Reads a configuration file into a dict."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from longthread.errors import ConfigError, needs_extra

_LARGEST_FILE = 1_000_000  # bytes; a larger file was named by mistake


def find_file() -> Path | None:
    """`longthread.toml` or the like, if the working directory has one."""
    return next(filter(Path.is_file, (Path("longthread" + suffix) for suffix in _PARSERS)), None)


def read_file(file: Path) -> dict[str, Any]:
    if (parse := _PARSERS.get(file.suffix.lower())) is None:
        raise ConfigError(f"{file} must be a .toml, .json or .yaml file")
    if not (file := file.expanduser()).is_file():
        raise ConfigError(f"there is no configuration file {file}")
    if file.stat().st_size > _LARGEST_FILE:
        raise ConfigError(f"{file} is larger than {_LARGEST_FILE:,} bytes")
    try:
        content = parse(file.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"{file} cannot be read: {str(error).splitlines()[0]}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{file} must hold settings by name")
    return content


def _parse_yaml(text: str) -> object:
    with needs_extra("yaml"):
        import yaml
    try:
        return yaml.safe_load(text) or {}
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValueError(f"{error.problem} (at line {line})") from None
    except yaml.YAMLError as error:
        raise ValueError(error) from None


_PARSERS: dict[str, Callable[[str], object]] = {
    ".toml": tomllib.loads,
    ".json": json.loads,
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
}
