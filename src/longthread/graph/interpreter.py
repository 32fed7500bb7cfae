"""Runs a graph once. The same code serves local graphs and those on Ray Serve."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from longthread import runtime, tracing
from longthread.encoding import as_json
from longthread.errors import ConfigError, NodeError
from longthread.graph.events import BaseCallback, GraphEvent, GraphEventKind, Listener, listening
from longthread.graph.parts import BaseNode, Group, NodeOutput, Part, content_of
from longthread.text import one_line

if TYPE_CHECKING:
    from longthread.tracing.spans import Span

_HOOKS = ("prepare_input", "run", "output_handler")
_ERROR_CHARS = 400  # A `NodeError` quotes only the start of its cause, which stays attached.
_ROUTE_CHARS = 80  # An unknown route may be a model's whole answer.
_SPAN_KINDS: dict[str, tracing.Kind] = {
    "agent": "AGENT",
    "llm": "LLM",
    "retriever": "RETRIEVER",
    "tool": "TOOL",
}


class PreparedNode(BaseNode):
    """A node whose hooks have been looked up once, so that each run need not inspect it."""

    def __init__(self, node: BaseNode) -> None:
        self.name, self.kind, self.metadata = node.name, node.kind, node.metadata
        hooks = {name: getattr(node, name) for name in _HOOKS}
        defined = {
            name: hook
            for name, hook in hooks.items()
            if getattr(hook, "__func__", None) is not getattr(BaseNode, name)
        }
        if "run" not in defined:
            raise ConfigError(f"{node.name} needs a run(self, inputs) method to be a node")
        self._hooks: list[tuple[Callable[[Any], Any], bool]] = [
            (hook, inspect.iscoroutinefunction(hook)) for hook in defined.values()
        ]

    async def apply(self, value: Any, may_block: bool = False) -> Any:
        """Run the hooks in order. With `may_block`, this coroutine never suspends."""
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


@dataclass(slots=True)
class GraphRun:
    """One run. Its methods return a part's output, or a `NodeOutput` that ends a loop or the run.

    Attributes:
        may_block: Blocking nodes run on the caller's thread. The run then never suspends, and
            hands anything async to the library's event loop.
        observed: Whether there is a callback, a stream or a trace to report to.
    """

    run_id: str
    callbacks: Sequence[BaseCallback]
    listener: Listener | None
    may_block: bool
    observed: bool
    in_loop: bool = False

    async def start(self, graph: Part, value: Any) -> Any:
        with tracing.span("flow", "CHAIN", value) as span:
            if span:
                span.facts["run_id"] = self.run_id
            await self._report("flow_start", None, value)
            try:
                value = content_of(await self._chain([graph], value))
            except NodeError as error:
                await self._report("flow_error", None, error)
                raise
            if span:
                span.output(value)
            await self._report("flow_end", None, value)
            return value

    async def _chain(self, parts: Sequence[Part], value: Any) -> Any:
        for part in parts:
            if not isinstance(part, PreparedNode):
                assert isinstance(part, Group)
                value = await self._group(part, value)
            elif self.observed:
                value = await self._apply_observed(part, value)
            else:
                value = await self._apply(part, value)
            if type(value) is NodeOutput:
                if self.in_loop or value.action == "respond":
                    break
                value = value.content
        return value

    async def _group(self, group: Group, value: Any) -> Any:
        match group.mode:
            case "sequence":
                return await self._chain(group.parts, value)
            case "loop":
                return await replace(self, in_loop=True)._loop(group, value)
            case "branch":
                return await self._branch(group, value)
            case "parallel":
                work = replace(self, may_block=False)._parallel(group, value)
                return runtime.run(work) if self.may_block else await work

    async def _loop(self, loop: Group, value: Any) -> Any:
        for _ in range(loop.max_iter):
            value = await self._chain(loop.parts, value)
            if type(value) is NodeOutput:
                return value if value.action == "respond" else value.content
            if not self.may_block:
                await asyncio.sleep(0)  # This lets a cancellation in, even if no node ever waits.
        return value

    async def _branch(self, branch: Group, value: Any) -> Any:
        route = value if branch.router is None else await self._chain([branch.router], value)
        if type(route) is NodeOutput:
            return route
        for part in branch.parts:
            if isinstance(route, str) and part.name == route:
                return await self._chain([part], value)
        known = ", ".join(repr(part.name) for part in branch.parts)
        raise NodeError(
            f"there is no route {one_line(repr(route), _ROUTE_CHARS)}; there are: {known}",
            branch.name,
        )

    async def _parallel(self, parallel: Group, value: Any) -> Any:
        outputs: list[Any] = [None] * len(parallel.parts)
        waiting = enumerate(parallel.parts)

        async def work() -> None:
            for index, part in waiting:
                outputs[index] = await self._chain([part], value)
                if type(outputs[index]) is NodeOutput:
                    raise _Stop(outputs[index])

        count = min(parallel.num_workers or len(outputs), len(outputs))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(count):
                    group.create_task(work())
        except ExceptionGroup as endings:
            first = endings.exceptions[0]
        else:
            return outputs
        if isinstance(first, _Stop):
            return first.args[0]
        raise first

    async def _apply(self, node: PreparedNode, value: Any) -> Any:
        try:
            return await node.apply(value, self.may_block)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and _is_cancelled():
                raise
            reason = f"{type(error).__name__}: {one_line(str(error), _ERROR_CHARS)}".removesuffix(
                ": "
            )
            raise NodeError(f"node {node.name!r} failed: {reason}", node.name) from error

    async def _apply_observed(self, node: PreparedNode, value: Any) -> Any:
        def relay(event: object) -> None:
            if self.listener:
                self.listener(GraphEvent("agent", node.name, event, self.run_id))

        await self._report("node_start", node.name, value)
        try:
            with node.span(value) as span, listening(relay) if self.listener else nullcontext():
                output = await self._apply(node, value)
                if span:
                    node.describe(span, content_of(output))
        except NodeError as error:
            await self._report("node_error", node.name, error.__cause__)
            raise
        await self._report("node_finish", node.name, content_of(output))
        return output

    async def _report(self, kind: GraphEventKind, node: str | None, data: Any) -> None:
        if self.listener:
            self.listener(GraphEvent(kind, node, data, self.run_id))
        where = [self.run_id] if node is None else [node, self.run_id]
        for callback in self.callbacks:
            pending = getattr(callback, kind)(data, *where)
            if type(pending) is not CoroutineType:
                continue
            if self.may_block:
                runtime.run(pending)
            else:
                await pending


class _Stop(Exception):
    """Carries a `NodeOutput` out of a task group, which cancels the other tasks."""


def _is_cancelled() -> bool:
    """Whether the run itself is being cancelled, rather than a task inside a node."""
    task = asyncio.current_task() if runtime.running_loop() else None
    return bool(task and task.cancelling())
