"""Settings from the environment and from a `.env` file in the working directory."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from longthread.errors import ConfigError


def settings(*names: str) -> tuple[str | None, ...]:
    """The named variables, all from the first source that sets any of them.

    Sources are never mixed, so a `.env` file cannot redirect a key that the environment holds.
    """
    for source in _sources():
        values = tuple((source.get(name) or "").strip() or None for name in names)
        if any(values):
            return values
    return (None,) * len(names)


def _sources() -> Iterator[Mapping[str, str | None]]:
    yield os.environ
    if Path(".env").is_file():
        from dotenv import dotenv_values

        try:
            # Without interpolation, the file cannot copy a key out of the environment either.
            yield dotenv_values(".env", encoding="utf-8-sig", interpolate=False)
        except (OSError, UnicodeError) as error:
            raise ConfigError(f".env cannot be read as UTF-8 text: {error}") from None
