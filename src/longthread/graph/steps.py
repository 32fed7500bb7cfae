"""A node, made ready to run."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from numbers import Real
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from longthread import runtime, tracing
from longthread.errors import ConfigError
from longthread.graph.nodes import Node
from longthread.graph.signals import NodeOutput
from longthread.render import as_json

if TYPE_CHECKING:
    from longthread.tracing.spans import Span

_HOOKS = ("prepare_input", "run", "output_handler")
_SPAN_KINDS: dict[str, tracing.Kind] = {
    "agent": "AGENT",
    "llm": "LLM",
    "retriever": "RETRIEVER",
    "tool": "TOOL",
}


class Step(Node):
    """It looks up once which hooks a node defines, and which of those are async."""

    def __init__(self, node: Node) -> None:
        self.name, self.kind, self.metadata = node.name, node.kind, node.metadata
        hooks = {name: getattr(node, name) for name in _HOOKS}
        defined = {
            name: hook
            for name, hook in hooks.items()
            if getattr(hook, "__func__", None) is not getattr(Node, name)
        }
        if "run" not in defined:
            raise ConfigError(f"{node.name} needs a run(self, inputs) method to be a node")
        self._hooks: list[tuple[Callable[[Any], Any], bool]] = [
            (hook, inspect.iscoroutinefunction(hook)) for hook in defined.values()
        ]

    async def apply(self, value: Any, may_block: bool = False) -> Any:
        """The node's output, or its signal to stop. If it `may_block`, this never suspends."""
        for hook, is_async in self._hooks:
            if is_async or may_block:
                value = hook(value)
            else:
                value = await runtime.in_thread(partial(hook, value))
            if type(value) is CoroutineType:
                value = runtime.run(value) if may_block else await value
            if type(value) is NodeOutput:
                if value.action != "passthrough":
                    break
                value = value.content
        return value

    def span(self, value: Any) -> AbstractContextManager[Span | None]:
        return tracing.span(self.name, _SPAN_KINDS.get(self.kind, "CHAIN"), value)

    def describe(self, span: Span, output: Any) -> None:
        span.output(output)
        if self.metadata:
            span.facts["metadata"] = as_json(self.metadata)
        if self.kind == "retriever" and isinstance(output, list | tuple):
            span.documents(map(_document, output))


def _document(found: object) -> tracing.Document:
    def first(*names: str) -> Any:
        get = found.get if isinstance(found, Mapping) else partial(getattr, found)
        return next((value for name in names if (value := get(name, None)) is not None), None)

    id, score = first("id"), first("score")
    return tracing.Document(
        None if id is None else str(id),
        first("content", "text", "page_content") or found,
        float(score) if isinstance(score, Real) else None,
        first("metadata"),
    )
