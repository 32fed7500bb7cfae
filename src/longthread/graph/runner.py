"""A compiled graph, with blocking, async and streaming ways to run it."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Coroutine, Generator, Sequence
from typing import Any

from longthread import runtime, tracing
from longthread.graph.events import BaseCallback, GraphEvent, Listener, streamed
from longthread.graph.interpreter import GraphRun, PreparedNode
from longthread.graph.parts import Part, map_nodes
from longthread.validation import checked


class Runner:
    """Runs a graph. It keeps no state between runs, so any number can go on at once."""

    @checked(skip=("graph",))
    def __init__(self, graph: Part, callbacks: Sequence[BaseCallback] = ()) -> None:
        self._graph = map_nodes(graph, PreparedNode)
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
        observed = bool(self._callbacks or listener or tracing.enabled())
        run = GraphRun(
            run_id or os.urandom(16).hex(), self._callbacks, listener, may_block, observed
        )
        return run.start(self._graph, inputs)
