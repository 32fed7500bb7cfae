"""The tools of one run, with `recall` among them."""

from __future__ import annotations

from msgspec import Struct

from longthread import runtime
from longthread.context import recall
from longthread.messages import Json, Message, to_json
from longthread.models import Request, ToolSpec
from longthread.models.base import OutputFormat
from longthread.thread import Thread
from longthread.tools import Tool, ToolError, ToolSource, by_name, flatten, load


class Offer(Struct, frozen=True):
    """What a request asks for besides its messages, and the text of that for counting."""

    specs: tuple[ToolSpec, ...] = ()
    schemas: str = ""
    require_call: bool = False
    output: OutputFormat | None = None

    def request(self, messages: list[Message], stream: bool) -> Request:
        return Request(
            messages, self.specs, stream, require_call=self.require_call, output=self.output
        )

    @classmethod
    def of(cls, specs: list[ToolSpec]) -> Offer:
        wrapped = [{"type": "function", "function": spec} for spec in specs]
        return cls(tuple(specs), to_json(wrapped).decode() if specs else "")


class Toolset:
    def __init__(self, source: ToolSource) -> None:
        self._sources = list(flatten(source))
        ready = [found for found in self._sources if isinstance(found, Tool)]
        self._fetches = len(ready) < len(self._sources)
        self._offer(by_name(ready))

    async def prepare(self) -> None:
        """Take in the tools that have to be fetched, such as an MCP server's."""
        if self._fetches and (tools := await runtime.on_loop(load(self._sources))) != self.tools:
            self._offer(tools)

    def _offer(self, tools: dict[str, Tool]) -> None:
        self.recall_name = next(name for name in recall.NAMES if name not in tools)
        specs = [ToolSpec(t.name, t.description, t.parameters) for t in tools.values()]
        self.plain = Offer.of(specs)
        self.with_recall = Offer.of(
            [*specs, ToolSpec(self.recall_name, recall.DESCRIPTION, recall.PARAMETERS)]
        )
        self.tools = tools  # last, so that a run on another thread never finds half an offer

    def is_idempotent(self, name: str) -> bool:
        return name == self.recall_name or (name in self.tools and self.tools[name].idempotent)

    def for_thread(self, thread: Thread) -> dict[str, Tool]:
        """The tools by name, with a `recall` that can read this thread and no other."""

        async def run(arguments: Json) -> str:
            try:
                return thread.recall(**recall.checked(arguments))
            except ValueError as error:
                raise ToolError(str(error)) from None

        bound = Tool(self.recall_name, recall.DESCRIPTION, recall.PARAMETERS, run)
        return {**self.tools, bound.name: bound}
