"""Stored history, end detection, memory and an agent behind one call."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from longthread import runtime
from longthread.adapters import integration
from longthread.agent import Agent
from longthread.config.schema import current
from longthread.errors import ConfigError, NotFoundError, ThreadConflictError
from longthread.memory.legacy import move_legacy_memories
from longthread.memory.memory import Memory
from longthread.memory.prompts import Prompts
from longthread.messages import HumanMessage
from longthread.models import ModelSource
from longthread.models.providers import keyed_model
from longthread.pipeline.end_detector import EndDetector
from longthread.pipeline.inputs import Address, Call, Input
from longthread.pipeline.locks import ConversationLocks
from longthread.store import ChatProject, ChatSession
from longthread.store.database import FILE_NAME
from longthread.tools import ToolSource
from longthread.validation import PositiveInt, check_value

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

RunConfig = Mapping[str, Any] | None

_DEFAULT_PROJECT = "pipeline"
_CACHE_SIZE = 64  # So many sessions and memories stay loaded. Others are reloaded when needed.


class Pipeline:
    """Answers many users' conversations, each named in a call's `config`.

    Args:
        project: Where the conversations are stored, or its name; by default `index_name`.
        memory: A function from a user's name to a `Memory`. Unless that names a project, the
            pipeline uses the same user's memory in its own.
        end_detector: Holds the reply back while the user has not finished.
        user: Whose conversations they are when a call does not say. With no user at all, a
            conversation remembers only itself.
        history_limit: The most messages in a request; a sliding window.
    """

    def __init__(
        self,
        agent: Agent,
        *,
        project: ChatProject | str | None = None,
        memory: Callable[[str], Memory] | None = None,
        end_detector: EndDetector | None = None,
        user: str | None = None,
        history_limit: int | None = None,
    ) -> None:
        if agent.memory or not (memory is None or callable(memory)):
            raise ConfigError(
                "one Memory would be shared by all users: give the pipeline "
                "memory=lambda user: Memory(user=user), and its agent none"
            )
        if not agent.auto_tool_call:
            raise ConfigError("nobody can approve a call in a pipeline: set auto_tool_call=True")
        if not isinstance(project, ChatProject):
            project = ChatProject.open(project or current().index_name or _DEFAULT_PROJECT)
        self.agent, self.project, self.end_detector, self.user = agent, project, end_detector, user
        self._limit = check_value("history_limit", history_limit, PositiveInt | None)
        self._memory_of = memory and functools.lru_cache(_CACHE_SIZE)(
            lambda user: _within(project, memory(user))
        )
        self._session_of = functools.lru_cache(_CACHE_SIZE)(self._load)
        self._locks = ConversationLocks()
        if memory:
            move_legacy_memories(project, project.database)

    def invoke(self, input: Input, config: RunConfig = None) -> str:
        """The reply, or "" if there is none yet."""
        return runtime.run(self.ainvoke(input, config))

    async def ainvoke(self, input: Input, config: RunConfig = None) -> str:
        return "".join([text async for text in self._answer(input, config, stream=False)])

    def stream(self, input: Input, config: RunConfig = None) -> Generator[str, None, None]:
        return runtime.iterate(self.astream(input, config), lambda _: True)

    def astream(self, input: Input, config: RunConfig = None) -> AsyncGenerator[str, None]:
        return self._answer(input, config, stream=True)

    def session(self, config: RunConfig) -> ChatSession:
        """A copy of the stored conversation, which is created if need be."""
        return self._load(Address.of(config, self.user))

    def memory(self, config: RunConfig) -> Memory:
        """The memory that this conversation uses."""
        address = Address.of(config, self.user)
        if self._memory_of:
            return self._memory_of(address.user or str(self._load(address).id))
        raise ConfigError("this pipeline has no memory")

    def as_runnable(self) -> Runnable[Input, str]:
        runnable: Runnable[Input, str] = integration("langchain.runnable:PipelineRunnable")(self)
        return runnable

    async def _answer(
        self, input: Input, config: RunConfig, *, stream: bool
    ) -> AsyncGenerator[str, None]:
        call, address = Call.of(input), Address.of(config, self.user)
        async with self._locks.hold(address):
            if call.message is None:
                await runtime.in_thread(lambda: self._run_action(address, call))
                return
            session = await runtime.threaded(self._store)(address, call.message)
            if not await self._should_reply(call, session):
                return
            memory = await runtime.threaded(self._memory)(address, session)
            if not stream:
                yield (await session.ainvoke(self.agent, memory=memory)).content
                return
            events = session.astream_events(self.agent, memory=memory)
            async with contextlib.aclosing(events):
                async for event in events:
                    if event.kind == "assistant":
                        yield event.text

    async def _should_reply(self, call: Call, session: ChatSession) -> bool:
        if call.reply is None and self.end_detector:
            return await self.end_detector.ais_finished(session.thread, self.agent.model)
        return call.reply is not False

    def _load(self, address: Address) -> ChatSession:
        return self.project.open_session(address.name, max_messages_for_model=self._limit)

    def _store(self, address: Address, message: HumanMessage) -> ChatSession:
        while True:
            session = self._session_of(address)
            try:
                session.refresh()
                with contextlib.suppress(ThreadConflictError):  # Another process was quicker.
                    session.append(message)
                    return session
            except NotFoundError:  # It has been deleted, so a new one is created.
                self._session_of.cache_clear()

    def _run_action(self, address: Address, call: Call) -> None:
        session = self._load(address)
        if call.action == "delete_session":
            session.delete()
            self._session_of.cache_clear()
        else:
            session.thread.clear_messages(forget=False)

    def _memory(self, address: Address, session: ChatSession) -> Memory | None:
        return self._memory_of(address.user or str(session.id)) if self._memory_of else None


def _within(project: ChatProject, memory: Memory) -> Memory:
    return memory if memory.project else memory.within(project)


def build_pipeline(
    *,
    model: ModelSource | None = None,
    lang: str | None = None,
    prompt: str | None = None,
    temperature: float | None = None,
    tools: ToolSource | None = None,
    user: str | None = None,
    index_name: str | None = None,
    folder_path: str | os.PathLike[str] | None = None,
    history_limit: int | None = None,
    end_detector: bool = True,
) -> Pipeline:
    """A whole pipeline. What is not given comes from the configuration.

    Args:
        prompt: The system prompt, in which `{default}` stands for the configured one.
    """
    settings = current()
    role = settings.role(has_tools=bool(tools))
    model = model or role.model or keyed_model()
    if model is None:
        raise ConfigError("build_pipeline needs a model: give model=, or set LONGTHREAD_CHAT_MODEL")
    if temperature is None and isinstance(model, str):
        temperature = role.temperature
    system = (prompt or "{default}").replace("{default}", Prompts(lang).text(role.name))
    agent = Agent(model, tools=tools, system_prompt=system, temperature=temperature)
    db = Path(folder_path, FILE_NAME) if folder_path else None
    return Pipeline(
        agent,
        project=ChatProject.open(index_name or settings.index_name or _DEFAULT_PROJECT, db=db),
        memory=lambda name: Memory(db, user=name, lang=lang),
        end_detector=EndDetector(lang=lang) if end_detector else None,
        user=user or settings.user,
        history_limit=settings.history_limit if history_limit is None else history_limit,
    )
