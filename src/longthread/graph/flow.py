"""The interpreter: one run of a graph, wherever its nodes are."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from types import CoroutineType
from typing import Any

from longthread import runtime, tracing
from longthread.errors import NodeError
from longthread.graph.events import BaseCallback, GraphEvent, GraphEventKind, Listener, listening
from longthread.graph.nodes import Chainable, ConditionalBranch, Graph, Parallel, Recursive
from longthread.graph.signals import NodeOutput, content_of
from longthread.graph.steps import Step
from longthread.text import one_line


@dataclass(slots=True)
class Flow:
    """Each method gives a part's output, or the `NodeOutput` with which a node cut it short.

    Attributes:
        may_block: The run has its caller's thread to itself, so blocking nodes need no other.
            It then never suspends: whatever needs an event loop is waited for on the library's.
        watched: Whether there is a callback, a stream or a trace to report to.
    """

    run_id: str
    callbacks: Sequence[BaseCallback]
    listener: Listener | None
    may_block: bool
    watched: bool
    in_loop: bool = False

    async def start(self, graph: Chainable, value: Any) -> Any:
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

    async def _chain(self, parts: Sequence[Chainable], value: Any) -> Any:
        for part in parts:
            if not isinstance(part, Step):
                value = await self._shape(part, value)
            elif self.watched:
                value = await self._watch(part, value)
            else:
                value = await self._apply(part, value)
            if type(value) is NodeOutput:
                if self.in_loop or value.action == "respond":
                    break
                value = value.content
        return value

    async def _shape(self, shape: Chainable, value: Any) -> Any:
        match shape:
            case Graph():
                return await self._chain(shape.parts, value)
            case Recursive():
                return await replace(self, in_loop=True)._loop(shape, value)
            case ConditionalBranch():
                return await self._branch(shape, value)
            case Parallel():
                work = replace(self, may_block=False)._parallel(shape, value)
                return runtime.run(work) if self.may_block else await work

    async def _loop(self, loop: Recursive, value: Any) -> Any:
        for _ in range(loop.max_iter):
            value = await self._chain(loop.parts, value)
            if type(value) is NodeOutput:
                return value if value.action == "respond" else value.content
            if not self.may_block:
                await asyncio.sleep(0)  # nodes that never wait must not shut out a cancellation
        return value

    async def _branch(self, branch: ConditionalBranch, value: Any) -> Any:
        route = value if branch.router is None else await self._chain([branch.router], value)
        if type(route) is NodeOutput:
            return route
        for part in branch.parts:
            if isinstance(route, str) and part.name == route:
                return await self._chain([part], value)
        known = ", ".join(repr(part.name) for part in branch.parts)
        raise NodeError(
            f"there is no route {one_line(repr(route), 80)}; there are: {known}", branch.name
        )

    async def _parallel(self, parallel: Parallel, value: Any) -> Any:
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

    async def _apply(self, step: Step, value: Any) -> Any:
        try:
            return await step.apply(value, self.may_block)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and _is_cancelled():
                raise
            reason = f"{type(error).__name__}: {one_line(str(error), 400)}".removesuffix(": ")
            raise NodeError(f"node {step.name!r} failed: {reason}", step.name) from error

    async def _watch(self, step: Step, value: Any) -> Any:
        def relay(event: object) -> None:
            if self.listener:
                self.listener(GraphEvent("agent", step.name, event, self.run_id))

        await self._report("node_start", step.name, value)
        try:
            with step.span(value) as span, listening(relay) if self.listener else nullcontext():
                output = await self._apply(step, value)
                if span:
                    step.describe(span, content_of(output))
        except NodeError as error:
            await self._report("node_error", step.name, error.__cause__)
            raise
        await self._report("node_finish", step.name, content_of(output))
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
    """Carries a node's signal out of a task group, which cancels the others."""


def _is_cancelled() -> bool:
    """Whether the run is being cancelled, as against something inside a node."""
    task = asyncio.current_task() if runtime.running_loop() else None
    return bool(task and task.cancelling())
