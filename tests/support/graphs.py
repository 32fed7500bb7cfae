"""Graphs with their inputs and outputs. The local runner and Ray Serve must both agree."""

import asyncio
import threading
from dataclasses import dataclass

from longthread import (
    Agent,
    HumanMessage,
    Parser,
    ScriptedModel,
    ToolCall,
    chainable,
    end_loop,
    loop,
    passthrough,
    respond,
)


@chainable
def inc(number):
    """Add one."""
    return number + 1


@chainable
async def dbl(number):
    return number * 2


@chainable
def guard(number):
    return respond("refused") if number < 0 else number


@chainable
def fail(number):
    raise ValueError(f"no {number}")


@chainable
async def forever(number):
    await asyncio.Event().wait()


@chainable
class Until:
    def __init__(self, limit):
        self._limit = limit  # not under the argument's name
        self._lock = threading.Lock()  # which cannot be pickled

    async def prepare_input(self, number):
        return int(number)

    def run(self, number):
        with self._lock:
            return number

    def output_handler(self, number):
        return end_loop(number) if number >= self._limit else passthrough(number)


@dataclass
class Sum:
    total: int


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def adding(request):
    last = request.messages[-1]
    return f"It is {last.content}" if last.role == "tool" else ToolCall("add", {"a": 1, "b": 2})


def echo(request):
    return f"{len(request.messages)}: {request.messages[-1].content}"


adder = Agent(ScriptedModel(adding), tools=[add], name="adder")
echoer = Agent(ScriptedModel(echo), name="echoer")
parser = Parser(ScriptedModel(lambda request: '{"total": 3}'), schema=Sum)
ten = Until(10)
by_parity = (inc / dbl).bind_router(lambda number: "inc" if number % 2 else "dbl")

CASES = {
    "chain": (inc | dbl, 5, 12),
    "parallel": (dbl & inc & inc, 5, [10, 6, 6]),
    "subgraphs": ((inc | dbl) & (dbl & inc).as_graph(), 5, [12, [10, 6]]),
    "limited": ((inc & dbl & inc).set_max_workers(2), 5, [6, 10, 6]),
    "router": (by_parity | by_parity, 5, 12),
    "input as route": (adder / echoer, "echoer", "1: echoer"),
    "three rounds": (loop(inc, dbl, max_iter=3), 0, 14),
    "end_loop": (loop(dbl, ten, inc, max_iter=99) | inc, 1, 15),
    "inner end_loop": (loop(loop(ten, dbl), inc, max_iter=2), 10, 12),
    "end_loop in parallel": (loop(ten & forever) | inc, 10, 11),
    "end_loop without a loop": ((ten & inc) | echoer, 10, "1: [10,11]"),
    "respond": (guard | fail, -1, "refused"),
    "respond from deep inside": (loop((guard & forever) | fail) | fail, -1, "refused"),
    "agents": ((adder & echoer) | echoer, "Hi", "1: It is 3\n\n1: Hi"),
    "messages": (echoer.as_graph(), [HumanMessage("Hi")], "1: Hi"),
    "parser": (adder | parser, "Add", Sum(3)),
}
FAILURES = {
    "node": (inc | (forever & fail), 1, "fail", "node 'fail' failed: ValueError: no 2"),
    "route": (
        inc / dbl,
        "neg",
        "conditionalbranch_inc_dbl",
        "there is no route 'neg'; there are: 'inc', 'dbl'",
    ),
}
STREAMED = adder | echoer
STORY = [
    ("flow_start", None),
    ("node_start", "adder"),
    ("tool_call", "adder"),
    ("tool_result", "adder"),
    *[("assistant", "adder")] * 3,
    ("node_finish", "adder"),
    ("node_start", "echoer"),
    *[("assistant", "echoer")] * 4,
    ("node_finish", "echoer"),
    ("flow_end", None),
]


def story(events):
    return [(e.data.kind if e.kind == "agent" else e.kind, e.node) for e in events]
