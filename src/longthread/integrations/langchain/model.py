"""A LangChain chat model as one of ours."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from typing import Any

import msgspec
from langchain_core import exceptions
from langchain_core import messages as lc
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.runnables import Runnable
from msgspec.structs import replace
from pydantic import SecretStr

from longthread import errors
from longthread.integrations.langchain.messages import decode, encode, reasoning_of
from longthread.messages import AIMessage, AIMessageChunk, Json, OutputFormat, Request
from longthread.models.base import Model
from longthread.wire.failures import classify, explain, from_sdk

# For the failures that come with no HTTP status.
_KINDS: dict[type[Exception], type[errors.ModelError]] = {
    exceptions.ModelAuthenticationError: errors.AuthenticationError,
    exceptions.ModelRateLimitError: errors.RateLimitError,
    exceptions.ModelInvalidRequestError: errors.BadRequestError,
    exceptions.ModelTimeoutError: errors.ModelTimeoutError,
    exceptions.ModelConnectionError: errors.ModelConnectionError,
}


class LangChainModel(Model):
    """Its settings and retries are the chat model's own."""

    def __init__(self, chat: BaseChatModel) -> None:
        self.chat = chat
        name = getattr(chat, "model_name", None) or getattr(chat, "model", None)
        self.name = name if isinstance(name, str) else type(chat).__name__
        self.window = (chat.profile or {}).get("max_input_tokens")
        self.max_tokens = getattr(chat, "max_tokens", None)
        self.takes_tools = type(chat).bind_tools is not BaseChatModel.bind_tools

    async def generate(self, request: Request) -> AsyncGenerator[AIMessageChunk | AIMessage, None]:
        runnable = self._bound(request)
        messages = [encode(message, self.name) for message in request.messages]
        pieces: list[Any] = []
        try:
            if request.stream:
                async for piece in runnable.astream(messages):
                    pieces.append(piece)
                    text, thinking = str(piece.text), reasoning_of(piece)
                    if text or thinking:
                        yield AIMessageChunk(text, thinking)
            else:
                pieces.append(await runnable.ainvoke(messages))
        except Exception as error:
            raise self._explained(typed(error)) from None
        whole = pieces[0] + pieces[1:] if pieces[1:] else pieces[0]
        provider = whole.response_metadata.get("model_provider", "")
        reply = replace(decode(whole), model=self.name, provider=provider)
        assert isinstance(reply, AIMessage)
        yield reply

    def _bound(self, request: Request) -> Runnable[LanguageModelInput, lc.AIMessage]:
        options: Json = {"response_format": _format(request.output)} if request.output else {}
        # LangChain has no word for "no calls" that all its models take, so the tools stay away.
        if not (request.tools and request.allow_calls):
            return self.chat.bind(**options) if options else self.chat
        if not self.takes_tools:
            raise errors.ConfigError(f"{self.name} cannot call tools")
        if request.require_call:
            options["tool_choice"] = "any"
        tools = [{"type": "function", "function": msgspec.to_builtins(t)} for t in request.tools]
        return self.chat.bind_tools(tools, **options)

    def _explained(self, error: errors.ModelError) -> errors.ModelError:
        for value in vars(self.chat).values():
            if isinstance(value, SecretStr) and (key := value.get_secret_value()):
                error.args = (str(error).replace(key, "[key]"),)
        return explain(error, self.name, None)


def typed(error: Exception) -> errors.ModelError:
    """A chat model's failure as ours. LangChain itself misses many servers' overflows."""
    status = getattr(error, "status_code", None)
    if isinstance(error, exceptions.ContextOverflowError):
        return classify({"code": "context_length_exceeded", "message": str(error)}, status, {})
    if known := from_sdk(error):
        return known
    kind = next((v for k, v in _KINDS.items() if isinstance(error, k)), errors.ModelError)
    return kind(f"{type(error).__name__}: {error}")


def _format(output: OutputFormat) -> Json:
    if output.schema is None:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": msgspec.to_builtins(output)}
