"""A model behind an HTTP API: its settings, time-outs and retries."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import AsyncGenerator
from typing import cast

from msgspec.structs import replace

from longthread.errors import MessageError, ModelConnectionError, ModelError, ServerError
from longthread.messages import AIMessage, AIMessageChunk, HumanMessage, Json, Usage, anthropic
from longthread.messages.replies import ReplyError
from longthread.models.apis import APIS
from longthread.models.base import Model, Request
from longthread.models.failures import classify, explain
from longthread.models.http import Poster
from longthread.models.providers import ApiName, Endpoint
from longthread.models.retries import wait_to_retry
from longthread.models.settings import ModelSettings
from longthread.profiles import profile_of
from longthread.text import one_line

_MOST_PAUSES = 20
_MISSHAPEN = (KeyError, TypeError, AttributeError, MessageError)  # blocks and usage are untyped
_NO_SUCH_PATH = (404, 405, 501)
# Groq checks a model's calls itself, and answers a bad one with this error in place of the reply.
_BAD_CALL, _MOST_BAD_CALLS = "tool_use_failed", 3


class _Route:
    """An API at an address."""

    def __init__(self, api: ApiName, endpoint: Endpoint, settings: ModelSettings) -> None:
        self.api = APIS[api](endpoint.provider, endpoint.model, settings)
        key = (endpoint.api_key or "").strip()
        headers = {**self.api.headers(key), **settings.get("headers", {})}
        self.poster = Poster(
            endpoint.base_url, self.api.path, headers, settings.get("timeout", 600)
        )
        self.origin: Json = {
            "provider": endpoint.provider.name,
            "model": endpoint.model,
            "api": api,
        }
        if endpoint.provider.self_hosted:
            self.origin["billed"] = 0.0


def _candidates(endpoint: Endpoint, chosen: ApiName | None) -> list[tuple[ApiName, Endpoint]]:
    """Where the model may be, likeliest first. The others are for a server without that path."""
    provider = endpoint.provider
    apis = profile_of(provider.name, endpoint.model).apis
    is_openai_s = provider.api == "responses" or not provider.name
    api = chosen or cast(ApiName, apis[0] if apis and is_openai_s else provider.api)
    found = [(api, endpoint)]
    if api == "responses" and not chosen and endpoint.base_url != provider.base_url:
        # Many servers stand in for OpenAI with Chat Completions alone, and refuse unknown fields.
        plain = dataclasses.replace(provider, cache_key_field="")
        found.append(("chat", dataclasses.replace(endpoint, provider=plain)))
    if api != "messages" and endpoint.with_usual_path != endpoint:
        found += [(api, where.with_usual_path) for api, where in found]
    return found


class RemoteModel(Model):
    needs_loop = False

    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self.name, self.provider = endpoint.model, endpoint.provider.name
        self.window, self.max_tokens = settings.get("context_window"), settings.get("max_tokens")
        self.self_hosted = endpoint.provider.self_hosted
        self._max_retries = settings.get("max_retries", 2)
        self._key = (endpoint.api_key or "").strip()
        candidates = _candidates(endpoint, settings.get("api"))
        self._routes = [_Route(api, where, settings) for api, where in candidates]
        self.takes_tools = self._routes[0].api.takes_tools

    async def generate(self, request: Request) -> AsyncGenerator[AIMessageChunk | AIMessage, None]:
        route, *others = self._routes
        sent, shown = request, False
        failures = bad_calls = 0
        paused: list[AIMessage] = []
        not_found: ModelError | None = None
        while True:
            builder = route.api.reply_builder()
            body, headers = route.api.encode(sent), route.api.request_headers(sent)
            try:
                async with contextlib.aclosing(route.poster.post(body, headers)) as reads:
                    async for events in reads:
                        for data in events:
                            if (chunk := builder.add(data)) and request.stream:
                                shown = True
                                yield chunk
                if builder.finish_reason is None:
                    raise ModelConnectionError("the reply broke off before its end")
                chunk = builder.flush()
                reply = builder.build(created=time.time(), **route.origin)
            except ReplyError as failure:
                error = classify(failure.body, None, {})
            except ModelError as failure:
                error = failure
            except _MISSHAPEN as failure:
                error = ServerError(f"the reply is malformed: {failure!r}")
            else:
                self._routes, self.takes_tools = [route], route.api.takes_tools
                if chunk and request.stream:
                    yield chunk
                if reply.finish_reason != "pause_turn" or len(paused) == _MOST_PAUSES:
                    yield _joined([*paused, reply]) if paused else reply
                    return
                paused.append(reply)  # the provider's own tools are at work, and it wants this back
                sent = replace(request, messages=[*request.messages, _joined(paused)])
                continue
            if error.status in _NO_SUCH_PATH:
                # An error with a code comes from the API, and so says more than a bare one.
                error = not_found = not_found if not_found and not_found.code else error
                if others:
                    route, *others = others
                    continue
            if error.code == _BAD_CALL and (bad_calls := bad_calls + 1) <= _MOST_BAD_CALLS:
                sent = replace(request, messages=[*request.messages, _told_of(error)])
                continue
            # Once text has been shown, a retry would show it twice.
            if shown or not await wait_to_retry(error, failures, self._max_retries):
                raise explain(error, "/".join(filter(None, (self.provider, self.name))), self._key)
            failures += 1


def _told_of(error: ModelError) -> HumanMessage:
    reason = one_line(str(error), 500)
    return HumanMessage(f"Your last reply was rejected, and no tool was run: {reason}\nTry again.")


def _joined(pieces: list[AIMessage]) -> AIMessage:
    whole = anthropic.reply_from(block for piece in pieces for block in anthropic.blocks_of(piece))
    return replace(
        pieces[-1],
        content="".join(piece.content for piece in pieces),
        usage=sum((piece.usage for piece in pieces), Usage()),
        **{name: getattr(whole, name) for name in ("parts", "signed", "reasoning", "order")},
    )
