"""Reads variables, from the environment and from a `.env` file in the working directory.

`own` and `flag` give one setting quickly. `schema` makes all the settings of the same variables,
with arguments and a file, and is imported only by what needs them all.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from longthread.errors import ConfigError

if TYPE_CHECKING:
    from longthread.config.schema import Config

PREFIX = "LONGTHREAD_"
_ON = ("1", "true", "t", "yes", "y", "on")
_OFF = ("0", "false", "f", "no", "n", "off")
SWITCH = {word: word in _ON for word in _ON + _OFF}

active: Config | None = None  # what `init_config` read


def own(key: str) -> str | None:
    """One of Longthread's settings, by its key in `Config`."""
    if active is None:
        return variables().get(variable(key))
    value = getattr(active, key)
    if hasattr(value, "get_secret_value"):
        value = value.get_secret_value()
    return str(value) if value else None


def flag(key: str, *, default: bool) -> bool:
    """A switch that is asked for at every step, and so never opens `.env` itself."""
    if active:
        return bool(getattr(active, key))
    word = os.environ.get(variable(key), "").strip().lower()
    return SWITCH.get(word, False) if word else default


def variable(key: str) -> str:
    return PREFIX + key.upper()


def variables() -> dict[str, str]:
    """Longthread's variables that are set, by their names in capitals."""
    return {
        name.upper(): value
        for source in reversed(list(_sources()))
        for name in sorted(source, reverse=True)  # so that capitals come last, and win
        if name.upper().startswith(PREFIX) and (value := (source[name] or "").strip())
    }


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
