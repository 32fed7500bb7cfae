"""Which API, at which address, a model's requests go to."""

from __future__ import annotations

from dataclasses import replace

from longthread.messages import Json
from longthread.models.http import Address, Poster
from longthread.models.providers import Endpoint
from longthread.models.settings import ModelSettings
from longthread.profiles import profile_of
from longthread.wire.registry import format_for_api
from longthread.wire.reply import ReplyBuilder

_TIMEOUT = 600  # seconds, as in the vendors' SDKs


class Route:
    """An API at an address.

    Attributes:
        origin: The fields by which a reply records where it came from.
    """

    def __init__(self, api: str, endpoint: Endpoint, settings: ModelSettings) -> None:
        provider, key = endpoint.provider, (endpoint.api_key or "").strip()
        self.format = format = format_for_api(api)
        self.encoder = format.request(api, provider, endpoint.model, settings)
        timeout = settings.get("timeout", _TIMEOUT)
        address = Address(endpoint.base_url, format.path, timeout, adds_version=format.adds_version)
        self.poster = Poster(address, {**self.encoder.headers(key), **settings.get("headers", {})})
        self.origin: Json = {"provider": provider.name, "model": endpoint.model, "api": api}
        if provider.self_hosted:
            self.origin["billed"] = 0.0
        self._starts_in_thinking = settings.get("starts_in_thinking", False)

    def new_reply(self) -> ReplyBuilder:
        return self.format.reply(starts_in_thinking=self._starts_in_thinking)


def routes_to(endpoint: Endpoint, settings: ModelSettings) -> list[Route]:
    """Where the model may be, likeliest first. The others are for a server without that path."""
    provider, chosen = endpoint.provider, settings.get("api")
    model_apis = profile_of(provider.name, endpoint.model).apis
    may_have_both = provider.api == "responses" or not provider.name
    api = chosen or (model_apis[0] if model_apis and may_have_both else provider.api)
    found = [(api, endpoint)]
    if api == "responses" and not chosen and endpoint.base_url != provider.base_url:
        # Many servers stand in for OpenAI with Chat Completions alone, and refuse unknown fields.
        found.append(("chat", replace(endpoint, provider=replace(provider, cache_key_field=""))))
    if not format_for_api(api).adds_version and endpoint.with_usual_path != endpoint:
        found += [(api, where.with_usual_path) for api, where in found]
    return [Route(api, where, settings) for api, where in found]
