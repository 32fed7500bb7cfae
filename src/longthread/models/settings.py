"""The keyword arguments that configure a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

from longthread.validation import ANY_OTHER, PositiveFloat, check_options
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
    timeout: PositiveFloat
    max_retries: int
    headers: Mapping[str, str]
    starts_in_thinking: bool


# For what other libraries call things.
_ADVICE = {
    "system": "use system_prompt",
    "instructions": "use system_prompt",
    "response_format": "use a Parser",
    "stream": "use stream_events()",
    ANY_OTHER: "Other fields of a request go in extra_body.",
}


def checked(settings: ModelSettings) -> ModelSettings:
    """The settings without those that are None."""
    given = {name: value for name, value in settings.items() if value is not None}
    return cast(ModelSettings, check_options("a model", given, ModelSettings, _ADVICE))
