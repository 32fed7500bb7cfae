"""The agent that users hold: its settings, and the ways to run the loop."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from contextlib import aclosing, closing
from typing import Annotated, Any, Protocol, TypedDict, Unpack, overload

from msgspec import Meta

from longthread import runtime
from longthread.agent.calls import CallRunner, own_call
from longthread.agent.node import ModelNode
from longthread.agent.note import write_note
from longthread.agent.remembering import LongTermMemory, Remembering
from longthread.agent.run import Run
from longthread.agent.toolset import Toolset
from longthread.errors import ConfigError
from longthread.graph.events import listening
from longthread.graph.nodes import Graph, Operand
from longthread.messages import (
    AIMessage,
    AIMessageChunk,
    AssistantEvent,
    HumanMessage,
    Message,
    StreamEvent,
    SystemMessage,
    ThinkingEvent,
    ToolCall,
    ToolCallEvent,
    ToolMessage,
)
from longthread.models import Model, ModelSettings, ModelSource, open_model
from longthread.thread import Thread
from longthread.thread.fitter import Fitter
from longthread.tools import DEFAULT_TIMEOUT, Tool, ToolSource, answer, as_call, failure
from longthread.validation import PositiveInt, check_names, check_value, checked


class HasThread(Protocol):
    """A thread, or a session."""

    @property
    def thread(self) -> Thread: ...


Conversation = HasThread | str | Message | Iterable[Message | Mapping[str, Any]]
_Memory = Annotated[LongTermMemory, Meta(description="a Memory(user=...)")]
_ADVICE = {"stream": "use stream_events()"}


class RunOptions(TypedDict, total=False):
    """What one run does differently from its agent."""

    tools: ToolSource | None
    auto_tool_call: bool | None
    system_prompt_override: str | None
    memory: LongTermMemory | None


class Agent(ModelNode):
    """A model with tools. It holds no conversation, so any number of threads can share it.

    Args:
        model: A string such as "openai/gpt-4.1", or a `Model`.
        system_prompt: Takes the place of a thread's own system message.
        memory: One user's `Memory`, which keeps what is said and recalls what is relevant.
        auto_tool_call: With False, a run ends at calls that wait for your approval.
        max_steps: The most model calls in one run.
        tool_timeout: Seconds for each tool call; None for no limit.
        name: What it is called as a node of a graph.
        settings: For the model; see `ModelSettings`.
    """

    @checked(skip=("model", "tools"))
    def __init__(
        self,
        model: ModelSource,
        *,
        tools: ToolSource | None = None,
        system_prompt: str | None = None,
        memory: _Memory | None = None,
        auto_tool_call: bool = True,
        max_steps: PositiveInt = 2_000,
        tool_timeout: float | None = DEFAULT_TIMEOUT,
        name: str = "agent",
        **settings: Unpack[ModelSettings],
    ) -> None:
        self._model = open_model(model, settings)
        self._fitter = Fitter(self._model)
        self._toolset = Toolset(tools or ())
        self._prompt = _prompt(system_prompt)
        self.memory = memory
        self.auto_tool_call = auto_tool_call
        self.max_steps = max_steps
        self.tool_timeout = tool_timeout
        self.name = name

    @property
    def model(self) -> Model:
        return self._model

    @property
    def tools(self) -> list[Tool]:
        return list(self._toolset.tools.values())

    @property
    def system_prompt(self) -> str | None:
        return self._prompt.content if self._prompt else None

    def __repr__(self) -> str:
        return f"Agent({self.model.name!r}, tools=[{', '.join(self._toolset.tools)}])"

    @overload  # type: ignore[override]
    def __or__(self, other: Thread) -> AIMessage: ...
    @overload
    def __or__(self, other: Operand) -> Graph: ...
    def __or__(self, other: Any) -> Any:
        return other | self if isinstance(other, Thread) else super().__or__(other)

    async def run(self, inputs: Conversation, /) -> str:
        """What it does as a node: gives the text of its answer."""
        reply = await self.ainvoke(inputs)
        if reply.tool_calls:
            raise ConfigError("nobody can approve a call inside a graph: set auto_tool_call=True")
        return reply.content

    @runtime.loop_free
    async def ainvoke(self, thread: Conversation, **options: Unpack[RunOptions]) -> AIMessage:
        """Run until the model answers, or calls wait for approval, and return its last reply."""
        # A streamed graph gets this run's events, but not those of the runs that its tools make.
        with listening(None) as listener:
            run = self._run(thread, options, stream=listener is not None)
            async with aclosing(run.events()) as events:
                async for event in events:
                    if listener:
                        listener(event)
        return run.reply

    def invoke(self, thread: Conversation, **options: Unpack[RunOptions]) -> AIMessage:
        return runtime.run(self.ainvoke(thread, **options))

    def astream_events(
        self, thread: Conversation, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[StreamEvent, None]:
        """Run, and yield thinking, text, calls and results as they happen."""
        return self._run(thread, options, stream=True).events()

    def stream_events(
        self, thread: Conversation, **options: Unpack[RunOptions]
    ) -> Generator[StreamEvent, None, None]:
        return runtime.iterate(self.astream_events(thread, **options), _is_text)

    async def astream(
        self, thread: Conversation, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[AIMessageChunk | ToolMessage, None]:
        """The same as message chunks, with each result as a whole message."""
        async with aclosing(self.astream_events(thread, **options)) as events:
            async for event in events:
                yield _as_chunk(event)

    def stream(
        self, thread: Conversation, **options: Unpack[RunOptions]
    ) -> Generator[AIMessageChunk | ToolMessage, None, None]:
        with closing(self.stream_events(thread, **options)) as events:
            yield from map(_as_chunk, events)

    async def arun_tool_call(
        self,
        call: ToolCall | ToolCallEvent,
        *,
        thread: Thread | None = None,
        tools: ToolSource | None = None,
    ) -> ToolMessage:
        """Approve a call: run it, and put its result in the thread where it is pending.

        To run it with other arguments, pass a `ToolCall` with the same name and id.
        """
        call = as_call(call)
        run = self._run(Thread() if thread is None else thread, {"tools": tools})
        await run.toolset.prepare()
        if thread is None:
            return await answer(call, run.toolset.tools, self.tool_timeout)
        return await run.calls.run(call)

    def run_tool_call(
        self,
        call: ToolCall | ToolCallEvent,
        *,
        thread: Thread | None = None,
        tools: ToolSource | None = None,
    ) -> ToolMessage:
        return runtime.run(self.arun_tool_call(call, thread=thread, tools=tools))

    def decline_tool_call(
        self, call: ToolCall | ToolCallEvent, *, thread: Thread, reason: str = ""
    ) -> ToolMessage:
        """Answer a pending call with the user's refusal, for the model to read."""
        with thread.log:
            call = own_call(as_call(call), thread.pending_calls)
            result = failure(call, f"not run: the user declined this call. {reason}".strip())
            thread.append(result)
        return result

    async def acompact(self, thread: Thread) -> bool:
        """What `thread.branch.compress` does. Returns whether there was anything to compact."""
        run = self._run(thread, {})
        await run.prepare()
        async with thread.log:
            fitting = run.begin()
            if not fitting.engine.can_compact(fitting.budget):
                return False
        note = await write_note(self.model, thread, fitting, run.toolset)
        async with thread.log:
            return fitting.engine.compact(fitting.budget, note)

    def _run(self, conversation: Conversation, options: RunOptions, *, stream: bool = False) -> Run:
        if options:
            check_names("a run", options, RunOptions.__annotations__, _ADVICE)
            check_value("memory", options.get("memory"), _Memory | None)
        thread, memory = as_thread(conversation), options.get("memory") or self.memory
        tools, auto_tool_call = options.get("tools"), options.get("auto_tool_call")
        calls = CallRunner(
            thread,
            self._toolset if tools is None else Toolset(tools),
            self.auto_tool_call if auto_tool_call is None else auto_tool_call,
            self.tool_timeout,
        )
        return Run(
            thread,
            self._model,
            self._fitter,
            calls,
            _prompt(options.get("system_prompt_override")) or self._prompt,
            self.max_steps,
            stream,
            Remembering(memory, thread) if memory and not thread.incognito else None,
        )


def as_thread(conversation: Conversation) -> Thread:
    if hasattr(conversation, "thread"):
        return conversation.thread
    if isinstance(conversation, str):
        conversation = HumanMessage(conversation)
    return Thread([conversation] if isinstance(conversation, Message) else conversation)


def _prompt(text: str | None) -> SystemMessage | None:
    return None if text is None else SystemMessage(text)


def _is_text(event: StreamEvent) -> bool:
    return event.kind == "assistant" or event.kind == "thinking"


def _as_chunk(event: StreamEvent) -> AIMessageChunk | ToolMessage:
    if isinstance(event, AssistantEvent):
        return AIMessageChunk(event.text)
    if isinstance(event, ThinkingEvent):
        return AIMessageChunk(reasoning=event.text)
    if isinstance(event, ToolCallEvent):
        return AIMessageChunk(tool_calls=(event.call,))
    return event.result
