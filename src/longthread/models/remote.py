"""A model behind an HTTP API: its settings, time-outs and retries."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncGenerator

from msgspec.structs import replace

from longthread.errors import MessageError, ModelConnectionError, ModelError, ServerError
from longthread.messages import AIMessage, AIMessageChunk, Json, Usage, anthropic
from longthread.messages.replies import ReplyError
from longthread.models.apis import APIS
from longthread.models.base import Model, Request
from longthread.models.failures import classify, explain
from longthread.models.http import Poster
from longthread.models.providers import Endpoint
from longthread.models.retries import wait_to_retry
from longthread.models.settings import ModelSettings

_MOST_PAUSES = 20
_MISSHAPEN = (KeyError, TypeError, AttributeError, MessageError)  # blocks and usage are untyped


class RemoteModel(Model):
    needs_loop = False

    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self.name, self.provider = endpoint.model, endpoint.provider.name
        self.window, self.max_tokens = settings.get("context_window"), settings.get("max_tokens")
        self._max_retries = settings.get("max_retries", 2)
        self._key = (endpoint.api_key or "").strip()
        api = settings.get("api", endpoint.provider.api)
        self._origin: Json = {"provider": self.provider, "model": self.name, "api": api}
        self.self_hosted = endpoint.provider.self_hosted
        if self.self_hosted:
            self._origin["billed"] = 0.0
        self._api = APIS[api](endpoint.provider, endpoint.model, settings)
        headers = {**self._api.headers(self._key), **settings.get("headers", {})}
        timeout = settings.get("timeout", 600)
        self._poster = Poster(endpoint.base_url, self._api.path, headers, timeout)

    async def generate(self, request: Request) -> AsyncGenerator[AIMessageChunk | AIMessage, None]:
        body, shown, failures = self._api.encode(request), False, 0
        paused: list[AIMessage] = []
        while True:
            builder = self._api.reply_builder()
            try:
                async with contextlib.aclosing(self._poster.post(body)) as reads:
                    async for events in reads:
                        for data in events:
                            if (chunk := builder.add(data)) and request.stream:
                                shown = True
                                yield chunk
                if builder.finish_reason is None:
                    raise ModelConnectionError("the reply broke off before its end")
                chunk = builder.flush()
                reply = builder.build(created=time.time(), **self._origin)
            except ReplyError as failure:
                error = classify(failure.body, None, {})
            except ModelError as failure:
                error = failure
            except _MISSHAPEN as failure:
                error = ServerError(f"the reply is malformed: {failure!r}")
            else:
                if chunk and request.stream:
                    yield chunk
                if reply.finish_reason != "pause_turn" or len(paused) == _MOST_PAUSES:
                    yield _joined([*paused, reply]) if paused else reply
                    return
                paused.append(reply)  # the provider's own tools are at work, and it wants this back
                body = self._api.encode(
                    replace(request, messages=[*request.messages, _joined(paused)])
                )
                continue
            # Once text has been shown, a retry would show it twice.
            if shown or not await wait_to_retry(error, failures, self._max_retries):
                raise explain(error, "/".join(filter(None, (self.provider, self.name))), self._key)
            failures += 1


def _joined(pieces: list[AIMessage]) -> AIMessage:
    whole = anthropic.reply_from(block for piece in pieces for block in anthropic.blocks_of(piece))
    return replace(
        pieces[-1],
        content="".join(piece.content for piece in pieces),
        usage=sum((piece.usage for piece in pieces), Usage()),
        **{name: getattr(whole, name) for name in ("parts", "signed", "reasoning", "order")},
    )
