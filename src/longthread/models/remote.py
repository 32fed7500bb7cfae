"""A model behind an HTTP API: its settings, time-outs and retries."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import random
import time
from collections.abc import AsyncGenerator

from longthread.errors import ModelConnectionError, ModelError
from longthread.messages import AIMessage, AIMessageChunk, Json
from longthread.messages.chat_reply import ReplyError
from longthread.models.base import Model, Request
from longthread.models.chat import ChatApi
from longthread.models.failures import classify, explain
from longthread.models.http import Poster
from longthread.models.providers import Endpoint
from longthread.models.settings import ModelSettings

_FIRST_WAIT, _LONGEST_BACKOFF, _LONGEST_WAIT = 0.5, 8, 120


class RemoteModel(Model):
    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self.name, self.provider = endpoint.model, endpoint.provider.name
        self.window, self.max_tokens = settings.get("context_window"), settings.get("max_tokens")
        self._max_retries = settings.get("max_retries", 2)
        self._key = (endpoint.api_key or "").strip()
        self._origin: Json = {"provider": self.provider, "model": self.name}
        if endpoint.provider.self_hosted:
            self._origin["billed"] = 0.0
        self._api = ChatApi(endpoint.provider, endpoint.model, settings)
        headers = {**self._api.headers(self._key), **settings.get("headers", {})}
        timeout = settings.get("timeout", 600)
        self._poster = Poster(endpoint.base_url, self._api.path, headers, timeout)

    async def generate(self, request: Request) -> AsyncGenerator[AIMessageChunk | AIMessage, None]:
        body = self._api.encode(request)
        for attempt in itertools.count():
            reply, shown = self._api.reply_builder(), False
            try:
                async with contextlib.aclosing(self._poster.post(body)) as reads:
                    async for events in reads:
                        for data in events:
                            if (chunk := reply.add(data)) and request.stream:
                                shown = True
                                yield chunk
                if reply.finish_reason is None:
                    raise ModelConnectionError("the reply broke off before its end")
                break
            except ReplyError as failure:
                error = classify(failure.body, None, {})
            except ModelError as failure:
                error = failure
            wait = (
                error.retry_after
                if error.retry_after and error.retry_after > 0
                else _backoff(attempt)
            )
            # Once text has been shown, a retry would show it twice.
            if shown or not error.retryable or attempt >= self._max_retries or wait > _LONGEST_WAIT:
                raise explain(error, "/".join(filter(None, (self.provider, self.name))), self._key)
            await asyncio.sleep(wait)
        if (chunk := reply.flush()) and request.stream:
            yield chunk
        yield reply.build(created=time.time(), **self._origin)


def _backoff(attempt: int) -> float:
    return min(_FIRST_WAIT * 2.0**attempt, _LONGEST_BACKOFF) * random.uniform(0.75, 1)
