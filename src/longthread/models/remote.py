"""A model behind an HTTP API: its settings, time-outs and retries."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncGenerator

from msgspec.structs import replace

from longthread import runtime
from longthread.errors import MessageError, ModelConnectionError, ModelError, ServerError
from longthread.messages import AIMessage, AIMessageChunk, HumanMessage, Request
from longthread.models.base import Model
from longthread.models.providers import Endpoint
from longthread.models.retries import wait_to_retry
from longthread.models.routes import routes_to
from longthread.models.settings import ModelSettings
from longthread.text import one_line
from longthread.wire.failures import classify, explain
from longthread.wire.reply import ReplyError

_MOST_PAUSES = 20  # so that a provider that pauses for ever cannot hold a run
_MISSHAPEN = (KeyError, TypeError, AttributeError, MessageError)  # blocks and usage are untyped
_NO_SUCH_PATH = (404, 405, 501)
# Groq checks a model's calls itself, and answers a bad one with this error in place of the reply.
_BAD_CALL = "tool_use_failed"
_MOST_BAD_CALLS = 3  # a model that fails so often in a row will not learn from another try


class RemoteModel(Model):
    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self.name, self.provider = endpoint.model, endpoint.provider.name
        self.window, self.max_tokens = settings.get("context_window"), settings.get("max_tokens")
        self.self_hosted = endpoint.provider.self_hosted
        self._max_retries = settings.get("max_retries", 2)
        self._key = (endpoint.api_key or "").strip()
        self._routes = routes_to(endpoint, settings)
        self.takes_tools = self._routes[0].encoder.takes_tools

    @runtime.loop_free
    async def generate(self, request: Request) -> AsyncGenerator[AIMessageChunk | AIMessage, None]:
        route, *others = self._routes
        sent, shown = request, False
        failures = bad_calls = 0
        paused: list[AIMessage] = []
        not_found: ModelError | None = None
        while True:
            builder = route.new_reply()
            body, headers = route.encoder.encode(sent), route.encoder.request_headers(sent)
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
                self._routes, self.takes_tools = [route], route.encoder.takes_tools
                if chunk and request.stream:
                    yield chunk
                join = route.format.join_paused
                whole = join([*paused, reply]) if join and paused else reply
                if reply.finish_reason != "pause_turn" or len(paused) == _MOST_PAUSES:
                    yield whole
                    return
                paused.append(reply)  # the provider's own tools are at work, and it wants this back
                sent = replace(request, messages=[*request.messages, whole])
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
