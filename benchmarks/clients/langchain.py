"""LangChain's `create_agent`. The caller keeps the messages, which spares it a checkpointer."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import langsmith
from langchain.agents import create_agent
from langchain.messages import AIMessage, AnyMessage, HumanMessage
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph.state import CompiledStateGraph

from benchmarks.clients import API_KEY, MODEL, SYSTEM_PROMPT, History, Tools

_STREAM_MODES = ["messages", "values"]


class Conversation:
    def __init__(self, agent: CompiledStateGraph, messages: list[AnyMessage]) -> None:
        self._agent, self._messages = agent, messages

    def ask(self, text: str) -> str:
        return self._keep(self._agent.invoke(self._with(text)))

    async def aask(self, text: str) -> str:
        return self._keep(await self._agent.ainvoke(self._with(text)))

    def stream(self, text: str) -> Iterator[str]:
        for mode, data in self._agent.stream(self._with(text), stream_mode=_STREAM_MODES):
            yield self._piece(mode, data)

    async def astream(self, text: str) -> AsyncIterator[str]:
        async for mode, data in self._agent.astream(self._with(text), stream_mode=_STREAM_MODES):
            yield self._piece(mode, data)

    def _with(self, text: str) -> dict[str, Any]:
        return {"messages": [*self._messages, HumanMessage(text)]}

    def _keep(self, state: dict[str, Any]) -> str:
        self._messages = state["messages"]
        return self._messages[-1].content

    def _piece(self, mode: str, data: Any) -> str:
        if mode == "messages":
            return data[0].content
        self._keep(data)
        return ""


class Client:
    def __init__(self, url: str, tools: Tools) -> None:
        langsmith.configure(enabled=False)
        self._agent = create_agent(
            ChatOpenAI(model=MODEL, base_url=url, api_key=API_KEY),
            [tool(function, parse_docstring=True) for function in tools],
            system_prompt=SYSTEM_PROMPT,
        )

    def start(self, history: History = (), budget: int | None = None) -> Conversation:
        turns = ((HumanMessage(question), AIMessage(reply)) for question, reply in history)
        return Conversation(self._agent, [message for turn in turns for message in turn])
