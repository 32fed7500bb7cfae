"""A compiled graph: the doors to the interpreter."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Coroutine, Generator, Sequence
from typing import Any

from longthread import runtime, tracing
from longthread.graph.events import BaseCallback, GraphEvent, Listener, streamed
from longthread.graph.flow import Flow
from longthread.graph.nodes import Chainable, map_nodes
from longthread.graph.steps import Step
from longthread.validation import checked


class Runner:
    """Runs a graph. It keeps nothing of a run, so any number can go on at once."""

    @checked(skip=("graph",))
    def __init__(self, graph: Chainable, callbacks: Sequence[BaseCallback] = ()) -> None:
        self._graph = map_nodes(graph, Step)
        self._callbacks = tuple(callbacks)

    def invoke(self, inputs: Any, run_id: str | None = None) -> Any:
        """The graph's output. Blocking nodes run on this thread, except under `&`."""
        return runtime.finish(self._start(inputs, run_id, may_block=True))

    async def ainvoke(self, inputs: Any, run_id: str | None = None) -> Any:
        """The graph's output. Blocking nodes run on other threads."""
        return await self._start(inputs, run_id)

    def astream(self, inputs: Any, run_id: str | None = None) -> AsyncGenerator[GraphEvent, None]:
        """Run, and yield events as they happen. The last, "flow_end", holds the output."""
        return streamed(lambda listener: self._start(inputs, run_id, listener))

    def stream(self, inputs: Any, run_id: str | None = None) -> Generator[GraphEvent, None, None]:
        return runtime.iterate(self.astream(inputs, run_id), lambda _: True)

    def _start(
        self,
        inputs: Any,
        run_id: str | None,
        listener: Listener | None = None,
        *,
        may_block: bool = False,
    ) -> Coroutine[Any, Any, Any]:
        watched = bool(self._callbacks or listener or tracing.enabled())
        flow = Flow(run_id or os.urandom(16).hex(), self._callbacks, listener, may_block, watched)
        return flow.start(self._graph, inputs)
