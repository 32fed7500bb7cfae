"""An agent that works on one thread for as long as it is asked, and what it weighs."""

import gc
import os
import random
import sys
import time
from collections.abc import AsyncGenerator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec

from longthread import Agent, AIMessage, HumanMessage, Model, Thread, ToolCall
from longthread.messages import Request

BUDGET, STEPS_PER_REQUEST = 8_000, 10


class Weight(NamedTuple):
    resident: int  # bytes
    blocks: int  # Python's live allocations


class _Worker(Model):
    """Unlike a `ScriptedModel`, it keeps no requests."""

    name, window = "worker", 128_000

    def __init__(self) -> None:
        self._steps = count(1)

    async def generate(self, request: Request) -> AsyncGenerator[AIMessage, None]:
        step = next(self._steps)
        if step % STEPS_PER_REQUEST:
            yield AIMessage(tool_calls=(ToolCall("read_order", {"number": step}),))
        else:
            yield AIMessage(f"The orders up to {step} are checked.")


async def read_order(number: int) -> str:
    """Read an order's lines."""
    chance = random.Random(number)
    return "\n".join(
        f"order {number}: {chance.randrange(1, 9)} of item {chance.randbytes(4).hex()} shipped"
        for _ in range(5)
    )


class LongRun:
    def __init__(self) -> None:
        self._agent = Agent(_Worker(), tools=[read_order])
        self._thread = Thread(compression_max_tokens=BUDGET)

    def advance(self, steps: int) -> float:
        """Returns the CPU seconds that a step took."""
        start = time.process_time()
        for _ in range(steps // STEPS_PER_REQUEST):
            self._agent.invoke(HumanMessage("Check the next orders.") | self._thread)
        return (time.process_time() - start) / steps

    def weigh(self) -> Weight:
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return Weight(pages * os.sysconf("SC_PAGE_SIZE"), sys.getallocatedblocks())

    def log_bytes(self) -> int:
        """The log as compact JSON."""
        return sum(len(msgspec.json.encode(entry)) for entry in self._thread.log.entries)

    def restart(self) -> None:
        """Drop the thread, and keep the agent."""
        self._thread = Thread(compression_max_tokens=BUDGET)
