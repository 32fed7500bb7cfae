"""Runs an agent whose tools replay prepared output, and times each step."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import pairwise

from benchmarks.clients import open_client
from benchmarks.long_run.workload import TOOLS, Step

_TASK = "Find why the tests fail on empty input, and fix it without changing any public name."


class Replay:
    def __init__(self, url: str, steps: list[Step], budget: int) -> None:
        self._steps, self._budget = steps, budget
        self._marks: list[float] = []
        self._client = open_client("Longthread", url, [self._tool(t.__name__) for t in TOOLS])

    def run(self) -> list[float]:
        """The CPU seconds from each tool call to the next, or to the answer."""
        self._marks = []
        asyncio.run(self._converse())
        return [end - start for start, end in pairwise(self._marks)]

    async def _converse(self) -> None:
        await self._client.start(budget=self._budget).aask(_TASK)
        self._marks.append(time.process_time())

    def _tool(self, name: str) -> Callable[[str], Awaitable[str]]:
        async def tool(path: str) -> str:
            """Work on one file of the project."""
            self._marks.append(time.process_time())
            return self._steps[len(self._marks) - 1].output

        tool.__name__ = name
        return tool
