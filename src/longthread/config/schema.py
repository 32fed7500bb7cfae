"""Every setting, and how arguments, variables and a file make them up."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError

from longthread import config
from longthread.config.files import find_file, read_file
from longthread.errors import ConfigError
from longthread.validation import NEAR_MISS, nearest

ByLanguage = dict[str, str]
Temperature = Annotated[float | None, Field(ge=0, le=2)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ShortMemoryPrompts(_Section):
    summary: ByLanguage = {}
    tags: ByLanguage = {}


class LongMemoryPrompts(_Section):
    extract: ByLanguage = {}
    update: ByLanguage = {}


class PromptValues(_Section):
    chat: ByLanguage = {}
    agent: ByLanguage = {}
    end_detector: ByLanguage = {}
    recall: ByLanguage = {}
    short_memory: ShortMemoryPrompts = ShortMemoryPrompts()
    long_memory: LongMemoryPrompts = LongMemoryPrompts()


class Role(NamedTuple):
    """The settings for whoever replies. `name` is the key of its prompt."""

    name: str
    model: str | None
    temperature: float | None


class Config(_Section):
    """The settings that `init_config` returns. Each is described in docs/configuration.md."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    chat_model: str | None = None
    agent_model: str | None = None
    short_memory_model: str | None = None
    long_memory_model: str | None = None
    end_detector_model: str | None = None
    embeddings_model: str | None = None
    chat_temperature: Temperature = None
    agent_temperature: Temperature = None
    api_key: SecretStr | None = None
    server_token: SecretStr | None = None

    language: str = "en"
    prompt_values: PromptValues = PromptValues()
    history_limit: Annotated[int | None, Field(ge=1)] = None

    user: Annotated[str | None, Field(min_length=1)] = None
    index_name: str | None = None
    folder_path: Path | None = None
    db: Annotated[str | Path | None, Field(repr=False)] = None  # a URL may hold a password
    cache: Path | None = None

    enable_tracing: bool = False
    trace_content: bool = True

    def role(self, *, has_tools: bool) -> Role:
        if has_tools:
            return Role("agent", self.agent_model or self.chat_model, self.agent_temperature)
        return Role("chat", self.chat_model, self.chat_temperature)


def init_config(*, _config_file: str | os.PathLike[str] | None = None, **values: Any) -> Config:
    """Read the settings, and make them those of this process.

    Args:
        _config_file: TOML, JSON or YAML; by default `longthread.toml` or the like, if it is here.
        values: Settings that override the environment, which overrides the file.
    """
    file = Path(_config_file) if _config_file else find_file()
    if values.get("folder_path"):
        values = {"db": None, **values}  # An argument outranks a database that is named elsewhere.
    config.active = _load([values, *_variables(), read_file(file) if file else {}])
    return config.active


def current() -> Config:
    """What `init_config` read, or without it, what the variables say now."""
    return config.active or _load(list(_variables()))


def _load(sources: list[Any]) -> Config:
    try:
        return Config(**_merge("", Config, sources))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise ConfigError(f"the setting {key!r} is wrong: {fault['msg']}") from None


def _variables() -> Iterator[dict[str, Any]]:
    """Each variable as nested dicts, the most specific first.

    An unknown variable may be another program's, so only a near miss is an error.
    """
    for name, text in sorted(config.variables().items(), reverse=True):
        head, *rest = name.removeprefix(config.PREFIX).lower().split("__")
        if head in _hints(Config):
            yield {head: _nested(rest, text)}
        # A bare MODEL would be ignored, and the chat would go to a provider that was not meant.
        elif meant := nearest("chat_model" if head == "model" else head, _hints(Config), NEAR_MISS):
            raise ConfigError(f"there is no setting {name}; did you mean {config.variable(meant)}?")


def _nested(keys: list[str], text: str) -> object:
    return {keys[0]: _nested(keys[1:], text)} if keys else text


def _merge(key: str, hint: Any, values: list[Any]) -> Any:
    """One setting from what the sources give for it. The first wins, but tables are joined."""
    if hint is bool:
        return config.SWITCH.get(str(values[0]).lower(), values[0])
    if hint != ByLanguage and not _hints(hint):
        return values[0]
    tables = [_as_table(key, value) for value in values]
    if hint == ByLanguage:
        return {language: text for table in reversed(tables) for language, text in table.items()}
    merged = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        path = f"{key}.{name}".lstrip(".")
        if name not in _hints(hint):
            meant = nearest(path, _keys(Config))
            advice = f"; did you mean {meant}?" if meant else ""
            raise ConfigError(f"there is no setting {path!r}{advice}")
        given = [table[name] for table in tables if name in table]
        merged[name] = _merge(path, _hints(hint)[name], given)
    return merged


def _as_table(key: str, value: object) -> Mapping[str, Any]:
    if isinstance(value, str):  # A variable holds a table as JSON.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, _Section):
        value = dict(value)
    if not isinstance(value, Mapping):
        raise ConfigError(f"the setting {key!r} must be a table")
    return value


def _hints(hint: Any) -> dict[str, Any]:
    """The types of a section's settings; none for what is not a section."""
    return {name: field.annotation for name, field in getattr(hint, "model_fields", {}).items()}


def _keys(section: Any) -> Iterator[str]:
    for name, hint in _hints(section).items():
        yield name
        yield from (f"{name}.{key}" for key in _keys(hint))
