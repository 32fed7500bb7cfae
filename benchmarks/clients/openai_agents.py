"""The OpenAI Agents SDK on Chat Completions, with `to_input_list`. It has no blocking stream."""

from collections.abc import AsyncIterator

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    Runner,
    TResponseInputItem,
    function_tool,
    set_tracing_disabled,
)
from agents.result import RunResultBase
from openai import AsyncOpenAI

from benchmarks.clients import API_KEY, MODEL, SYSTEM_PROMPT, History, Tools


class Conversation:
    def __init__(self, agent: Agent, items: list[TResponseInputItem]) -> None:
        self._agent, self._items = agent, items

    def ask(self, text: str) -> str:
        return self._keep(Runner.run_sync(self._agent, self._with(text), max_turns=None))

    async def aask(self, text: str) -> str:
        return self._keep(await Runner.run(self._agent, self._with(text), max_turns=None))

    async def astream(self, text: str) -> AsyncIterator[str]:
        result = Runner.run_streamed(self._agent, self._with(text), max_turns=None)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type.endswith("output_text.delta"):
                yield event.data.delta
        self._keep(result)

    def _with(self, text: str) -> list[TResponseInputItem]:
        return [*self._items, {"role": "user", "content": text}]

    def _keep(self, result: RunResultBase) -> str:
        self._items = result.to_input_list()
        return result.final_output


class Client:
    def __init__(self, url: str, tools: Tools) -> None:
        set_tracing_disabled(True)
        self._agent = Agent(
            name="benchmark",
            instructions=SYSTEM_PROMPT,
            model=OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key=API_KEY)),
            tools=list(map(function_tool, tools)),
        )

    def start(self, history: History = (), budget: int | None = None) -> Conversation:
        items = [
            {"role": role, "content": text}
            for turn in history
            for role, text in zip(("user", "assistant"), turn, strict=True)
        ]
        return Conversation(self._agent, items)
