"""The tools of one run, with `recall` among them."""

from __future__ import annotations

from msgspec import Struct

from longthread.context import recall
from longthread.messages import Json, to_json
from longthread.models import ToolSpec
from longthread.thread import Thread
from longthread.tools import Tool, ToolError, ToolSource, by_name


class Offer(Struct, frozen=True):
    """The tools of a request, and their text for counting."""

    specs: tuple[ToolSpec, ...] = ()
    schemas: str = ""

    @classmethod
    def of(cls, specs: list[ToolSpec]) -> Offer:
        wrapped = [{"type": "function", "function": spec} for spec in specs]
        return cls(tuple(specs), to_json(wrapped).decode() if specs else "")


class Toolset:
    def __init__(self, source: ToolSource) -> None:
        self.tools = by_name(source)
        self.recall_name = next(name for name in recall.NAMES if name not in self.tools)
        specs = [ToolSpec(t.name, t.description, t.parameters) for t in self.tools.values()]
        self.plain = Offer.of(specs)
        self.with_recall = Offer.of(
            [*specs, ToolSpec(self.recall_name, recall.DESCRIPTION, recall.PARAMETERS)]
        )

    def for_thread(self, thread: Thread) -> dict[str, Tool]:
        """The tools by name, with a `recall` that can read this thread and no other."""

        async def run(arguments: Json) -> str:
            try:
                return thread.recall(**recall.checked(arguments))
            except ValueError as error:
                raise ToolError(str(error)) from None

        bound = Tool(self.recall_name, recall.DESCRIPTION, recall.PARAMETERS, run)
        return {**self.tools, bound.name: bound}
