"""agno, in both of the ways that it can carry a conversation. One agent serves them all."""

import sys
import uuid
from collections.abc import AsyncIterator, Iterator
from typing import Any

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.run.agent import RunOutput
from agno.run.base import RunStatus
from agno.session import AgentSession

from benchmarks.clients import API_KEY, MODEL, SYSTEM_PROMPT, History, Tools

_AGENT_ID = "benchmark"


class ListConversation:
    def __init__(self, agent: Agent, messages: list[Message]) -> None:
        self._agent, self._messages = agent, messages

    def ask(self, text: str) -> str:
        return self._keep(self._agent.run(self._with(text)))

    async def aask(self, text: str) -> str:
        return self._keep(await self._agent.arun(self._with(text)))

    def stream(self, text: str) -> Iterator[str]:
        for event in self._agent.run(self._with(text), stream=True, yield_run_output=True):
            if isinstance(event, RunOutput):
                self._keep(event)
            else:
                yield event.content

    async def astream(self, text: str) -> AsyncIterator[str]:
        async for event in self._agent.arun(self._with(text), stream=True, yield_run_output=True):
            if isinstance(event, RunOutput):
                self._keep(event)
            else:
                yield event.content

    def _with(self, text: str) -> list[Message]:
        return [*self._messages, Message(role="user", content=text)]

    def _keep(self, output: RunOutput) -> str:
        self._messages = output.messages[1:]  # the agent adds its system message each time
        return output.content


class ListClient:
    """No database: the caller keeps the messages, and agno stores nothing."""

    def __init__(self, url: str, tools: Tools) -> None:
        self._agent = _agent(url, tools)

    def start(self, history: History = (), budget: int | None = None) -> ListConversation:
        return ListConversation(self._agent, [m for turn in history for m in _messages(*turn)])


class SessionConversation:
    def __init__(self, agent: Agent, session_id: str) -> None:
        self._agent, self._id = agent, session_id

    def ask(self, text: str) -> str:
        return self._agent.run(text, session_id=self._id).content

    async def aask(self, text: str) -> str:
        return (await self._agent.arun(text, session_id=self._id)).content

    def stream(self, text: str) -> Iterator[str]:
        for event in self._agent.run(text, session_id=self._id, stream=True):
            yield event.content

    async def astream(self, text: str) -> AsyncIterator[str]:
        async for event in self._agent.arun(text, session_id=self._id, stream=True):
            yield event.content


class SessionClient:
    """The documented way, with the lightest database and the session cache on."""

    def __init__(self, url: str, tools: Tools) -> None:
        self._db = InMemoryDb()
        self._agent = _agent(
            url,
            tools,
            db=self._db,
            cache_session=True,
            add_history_to_context=True,
            num_history_runs=sys.maxsize,
        )

    def start(self, history: History = (), budget: int | None = None) -> SessionConversation:
        owner = {"session_id": str(uuid.uuid4()), "agent_id": _AGENT_ID}
        runs = [
            RunOutput(
                run_id=str(uuid.uuid4()),
                messages=_messages(*turn),
                status=RunStatus.completed,
                **owner,
            )
            for turn in history
        ]
        if runs:
            self._db.upsert_session(AgentSession(runs=runs, session_data={}, **owner))
        return SessionConversation(self._agent, owner["session_id"])


def _agent(url: str, tools: Tools, **options: Any) -> Agent:
    return Agent(
        id=_AGENT_ID,
        model=OpenAIChat(id=MODEL, base_url=url, api_key=API_KEY),
        tools=list(tools),
        system_message=SYSTEM_PROMPT,
        resolve_in_context=False,  # the prompts are not templates
        telemetry=False,
        **options,
    )


def _messages(question: str, reply: str) -> list[Message]:
    return [Message(role="user", content=question), Message(role="assistant", content=reply)]
