"""Every setting, and how arguments, variables and a file make them up."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    JsonConfigSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
    YamlConfigSettingsSource,
)

from longthread import config
from longthread.errors import ConfigError, needs_extra

_LARGEST_FILE = 1_000_000  # bytes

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


class Config(BaseSettings):
    """The settings that `init_config` returns. Each is described in docs/configuration.md."""

    model_config = SettingsConfigDict(
        extra="forbid", frozen=True, env_nested_delimiter="__", coerce_numbers_to_str=True
    )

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

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The stock sources would let `.env` copy a key out of the environment, with `${NAME}`.
        variables = EnvSettingsSource(settings_cls)
        variables.env_vars = _checked_variables()
        file = settings_cls.model_config.get("file")
        files = [_read(settings_cls, file)] if isinstance(file, Path) else []
        return init_settings, variables, *files


def init_config(*, _config_file: str | os.PathLike[str] | None = None, **values: Any) -> Config:
    """Read the settings, and make them those of this process.

    Args:
        _config_file: TOML, JSON or YAML; by default `longthread.toml` or the like, if it is here.
        values: Settings that override the environment, which overrides the file.
    """
    nearby = (Path("longthread" + suffix) for suffix in _READERS)
    file = Path(_config_file) if _config_file else next(filter(Path.is_file, nearby), None)
    config.active = _load(file, values)
    return config.active


def current() -> Config:
    """What `init_config` read, or without it, what the variables say now."""
    return config.active or _load(None, {})


def _load(file: Path | None, values: dict[str, Any]) -> Config:
    if values.get("folder_path"):
        values = {"db": None, **values}  # an argument outranks a database that is named elsewhere
    kind: Any = Config
    if file:  # pydantic-settings gives its sources nothing but the class
        kind = type("Config", (Config,), {"model_config": {"file": file}, "__module__": __name__})
    try:
        loaded: Config = kind(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            hint = _nearest(key, _keys(Config), 0.6)
            raise ConfigError(
                f"there is no setting {key!r}" + (f"; did you mean {hint}?" if hint else "")
            ) from None
        raise ConfigError(f"the setting {key!r} is wrong: {fault['msg']}") from None
    except SettingsError as error:
        raise ConfigError(str(error)) from None
    return loaded


def _read_yaml(kind: type[BaseSettings], file: Path) -> PydanticBaseSettingsSource:
    with needs_extra("yaml"):
        import yaml
    try:
        return YamlConfigSettingsSource(kind, file, "utf-8-sig")
    except yaml.MarkedYAMLError as error:  # whose own text quotes the line, which may hold a key
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValueError(f"{error.problem} (at line {line})") from None
    except yaml.YAMLError as error:
        raise ValueError(error) from None


_READERS: dict[str, Callable[[type[BaseSettings], Path], PydanticBaseSettingsSource]] = {
    ".toml": TomlConfigSettingsSource,
    ".json": partial(JsonConfigSettingsSource, json_file_encoding="utf-8-sig"),
    ".yaml": _read_yaml,
    ".yml": _read_yaml,
}


def _read(kind: type[BaseSettings], file: Path) -> PydanticBaseSettingsSource:
    if file.suffix.lower() not in _READERS:
        raise ConfigError(f"{file} must be a .toml, .json or .yaml file")
    if not (file := file.expanduser()).is_file():
        raise ConfigError(f"there is no configuration file {file}")
    if file.stat().st_size > _LARGEST_FILE:
        raise ConfigError(f"{file} is larger than {_LARGEST_FILE:,} bytes")
    try:
        return _READERS[file.suffix.lower()](kind, file)
    except (TypeError, AttributeError):
        raise ConfigError(f"{file} must hold settings by name") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"{file} cannot be read: {str(error).splitlines()[0]}") from None


def _checked_variables() -> dict[str, str]:
    """By key. An unknown variable may be another program's, so only a near miss is an error."""
    found = {}
    for name, value in config.variables().items():
        key = name.removeprefix(config.PREFIX).lower()
        head = key.partition("__")[0]
        if head in Config.model_fields:
            found[key] = value
        # A bare MODEL would be ignored, and the chat go to a provider that was not meant.
        elif meant := _nearest("chat_model" if head == "model" else head, Config.model_fields, 0.8):
            raise ConfigError(f"there is no setting {name}; did you mean {config.variable(meant)}?")
    return found


def _keys(section: type[BaseModel]) -> Iterable[str]:
    for name, field in section.model_fields.items():
        yield name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{name}.{key}" for key in _keys(field.annotation))


def _nearest(word: str, known: Iterable[str], likeness: float) -> str | None:
    matches = difflib.get_close_matches(word, list(known), n=1, cutoff=likeness)
    return matches[0] if matches else None
