"""The tools of one run, with `recall` among them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from longthread import runtime
from longthread.context import recall
from longthread.encoding import to_json
from longthread.messages import (
    Json,
    Message,
    OutputFormat,
    Request,
    SystemMessage,
    ToolCall,
    ToolSpec,
)
from longthread.thread import Thread
from longthread.thread.budgeting import Preamble
from longthread.tools import Tool, ToolError, ToolSource, by_name, flatten, load


class RequestOptions(Struct, frozen=True):
    """What a request holds besides its messages. `schemas` is the same as text, for counting."""

    specs: tuple[ToolSpec, ...] = ()
    schemas: str = ""
    require_call: bool = False
    output: OutputFormat | None = None

    def request(self, messages: list[Message], thread: Thread, *, stream: bool = False) -> Request:
        first_id = next(iter(thread.log.history.messages), "")  # which its copies and forks share
        return Request(messages, self.specs, stream, True, self.require_call, self.output, first_id)

    @classmethod
    def of(cls, specs: list[ToolSpec]) -> RequestOptions:
        wrapped = [{"type": "function", "function": spec} for spec in specs]
        return cls(tuple(specs), to_json(wrapped).decode() if specs else "")


class Toolset:
    def __init__(self, source: ToolSource) -> None:
        self._sources = list(flatten(source))
        ready = [found for found in self._sources if isinstance(found, Tool)]
        self._fetches = len(ready) < len(self._sources)
        self._set_tools(by_name(ready))

    async def prepare(self) -> None:
        """Take in the tools that have to be fetched, such as an MCP server's."""
        if self._fetches and (tools := await runtime.on_loop(load(self._sources))) != self.tools:
            self._set_tools(tools)

    def _set_tools(self, tools: dict[str, Tool]) -> None:
        self.recall_name = next(name for name in recall.NAMES if name not in tools)
        specs = [ToolSpec(t.name, t.description, t.parameters) for t in tools.values()]
        self.plain = RequestOptions.of(specs)
        self.with_recall = RequestOptions.of([*specs, recall.spec(self.recall_name)])
        self._instructions = "\n\n".join(
            dict.fromkeys(filter(None, (t.instructions for t in tools.values())))
        )
        self._system: tuple[Message | None, Message] | None = None
        self.tools = tools  # last, so that a run on another thread never finds them half set

    def preamble(self, prompt: Message | None) -> Preamble:
        system = self._with_instructions(prompt) if self._instructions else prompt
        return Preamble(
            (system,) if system else (),
            self.plain.schemas,
            self.with_recall.schemas,
            always_recall=bool(self.tools),
        )

    def options(self, *, with_recall: bool) -> RequestOptions:
        return self.with_recall if with_recall else self.plain

    def _with_instructions(self, prompt: Message | None) -> Message:
        """As one message, since some chat templates take no second. It is kept for its counts."""
        known = self._system
        if known is None or known[0] is not prompt:
            text = f"{prompt.content}\n\n{self._instructions}" if prompt else self._instructions
            known = self._system = prompt, SystemMessage(text)
        return known[1]

    def may_repeat(self, call: ToolCall) -> bool:
        tool = self.tools.get(call.name)
        return tool.idempotent or tool.read_only if tool else call.name == self.recall_name

    def may_overlap(self, call: ToolCall) -> bool:
        tool = self.tools.get(call.name)
        return tool.concurrent or tool.read_only if tool else call.name == self.recall_name

    def batches(self, calls: list[ToolCall]) -> Iterator[list[ToolCall]]:
        """The calls in order, with neighbours that may overlap together and all others alone."""
        for overlap, group in groupby(calls, self.may_overlap):
            batch = list(group)
            yield from [batch] if overlap else ([call] for call in batch)

    def for_thread(self, thread: Thread) -> dict[str, Tool]:
        """The tools by name, with a `recall` that can read this thread and no other."""

        async def run(arguments: Json) -> str:
            try:
                return thread.recall(**recall.checked(arguments))
            except ValueError as error:
                raise ToolError(str(error)) from None

        bound = Tool(self.recall_name, recall.DESCRIPTION, recall.PARAMETERS, run)
        return {**self.tools, bound.name: bound}
