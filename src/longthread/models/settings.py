"""The keyword arguments that configure a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

from longthread.errors import ConfigError
from longthread.messages import Json
from longthread.wire.provider import Provider
from longthread.wire.request import RequestSettings


class ModelSettings(RequestSettings, total=False):
    """Those of each request, and these.

    Attributes:
        provider: The kind of server, where the model string does not say.
        api: "chat", "responses" or "messages"; by default the provider's.
        timeout: Seconds to wait for a reply, or for the next piece of a stream. Default 600.
        max_retries: For failures that may pass. Default 2.
        starts_in_thinking: The chat template opens `<think>` itself, so only `</think>` appears.
    """

    provider: str | Provider
    api: str
    base_url: str
    api_key: str
    timeout: float
    max_retries: int
    headers: Mapping[str, str]
    starts_in_thinking: bool


_KINDS: dict[str, type | tuple[type, ...]] = {
    "base_url": str,
    "api_key": str,
    "reasoning": (bool, str, dict),
    "max_retries": int,
    "headers": Mapping,
    "extra_body": dict,
}


# For what other libraries call things.
_ADVICE = {
    "system": "use system_prompt",
    "instructions": "use system_prompt",
    "response_format": "use a Parser",
    "stream": "use stream_events()",
}


def checked(settings: ModelSettings) -> ModelSettings:
    """The settings without those that are None."""
    given: Json = {name: value for name, value in settings.items() if value is not None}
    if unknown := given.keys() - ModelSettings.__optional_keys__:
        known = ", ".join(sorted(ModelSettings.__optional_keys__))
        advice = f"a model takes {known}; other fields of a request go in extra_body"
        raise ConfigError(f"unknown setting {min(unknown)!r}: {_ADVICE.get(min(unknown), advice)}")
    for name in given.keys() & {"max_tokens", "context_window", "timeout"}:
        if not isinstance(given[name], int | float) or given[name] <= 0:
            raise ConfigError(f"{name} must be a number above zero, not {given[name]!r}")
    for name, kind in _KINDS.items():
        if name in given and not isinstance(given[name], kind):
            raise ConfigError(f"{name} cannot be of type {type(given[name]).__name__}")
    if not all(isinstance(value, str) for value in given.get("headers", {}).values()):
        raise ConfigError("the values of headers must be text")
    return cast(ModelSettings, given)
