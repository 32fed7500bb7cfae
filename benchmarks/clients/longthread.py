"""Longthread, with its default settings."""

from collections.abc import AsyncIterator, Iterator

from benchmarks.clients import API_KEY, MODEL, SYSTEM_PROMPT, History, Tools
from longthread import Agent, AIMessage, HumanMessage, Thread


class Conversation:
    def __init__(self, agent: Agent, thread: Thread) -> None:
        self._agent, self._thread = agent, thread

    def ask(self, text: str) -> str:
        return self._agent.invoke(self._with(text)).content

    async def aask(self, text: str) -> str:
        return (await self._agent.ainvoke(self._with(text))).content

    def stream(self, text: str) -> Iterator[str]:
        for chunk in self._agent.stream(self._with(text)):
            yield chunk.content

    async def astream(self, text: str) -> AsyncIterator[str]:
        async for chunk in self._agent.astream(self._with(text)):
            yield chunk.content

    def _with(self, text: str) -> Thread:
        self._thread.append(HumanMessage(text))
        return self._thread


class Client:
    def __init__(self, url: str, tools: Tools, api: str = "chat") -> None:
        self._agent = Agent(
            MODEL, base_url=url, api=api, api_key=API_KEY, tools=tools, system_prompt=SYSTEM_PROMPT
        )

    def start(self, history: History = (), budget: int | None = None) -> Conversation:
        thread = Thread(compression_max_tokens=budget)
        for question, reply in history:
            thread.extend([HumanMessage(question), AIMessage(reply)])
        return Conversation(self._agent, thread)
