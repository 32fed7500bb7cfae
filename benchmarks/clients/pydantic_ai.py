"""Pydantic AI, given each run's messages as the history of the next."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import pydantic_ai
from pydantic_ai import Agent, ModelMessage, ModelRequest, ModelResponse, TextPart, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.clients import API_KEY, MODEL, SYSTEM_PROMPT, History, Tools

_NO_LIMITS = UsageLimits(request_limit=None)
_EACH_PIECE = {"delta": True, "debounce_by": None}


class Conversation:
    def __init__(self, agent: Agent, messages: list[ModelMessage]) -> None:
        self._agent, self._messages = agent, messages

    def ask(self, text: str) -> str:
        return self._keep(self._agent.run_sync(text, **self._options())).output

    async def aask(self, text: str) -> str:
        return self._keep(await self._agent.run(text, **self._options())).output

    def stream(self, text: str) -> Iterator[str]:
        with self._agent.run_stream_sync(text, **self._options()) as result:
            yield from result.stream_text(**_EACH_PIECE)
            self._keep(result)

    async def astream(self, text: str) -> AsyncIterator[str]:
        async with self._agent.run_stream(text, **self._options()) as result:
            async for piece in result.stream_text(**_EACH_PIECE):
                yield piece
            self._keep(result)

    def _options(self) -> dict[str, Any]:
        return {"message_history": self._messages, "usage_limits": _NO_LIMITS}

    def _keep(self, result: Any) -> Any:
        self._messages = result.all_messages()
        return result


class Client:
    def __init__(self, url: str, tools: Tools) -> None:
        pydantic_ai.BANNER_ENABLED = False  # and with it the check for a newer version
        model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=API_KEY))
        self._agent = Agent(model, instructions=SYSTEM_PROMPT, tools=tools)

    def start(self, history: History = (), budget: int | None = None) -> Conversation:
        turns = (
            (ModelRequest.user_text_prompt(question), ModelResponse([TextPart(reply)]))
            for question, reply in history
        )
        return Conversation(self._agent, [message for turn in turns for message in turn])
