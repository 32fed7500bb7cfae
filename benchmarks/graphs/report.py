"""The table of the graphs benchmark."""

import asyncio
import os
import statistics
import time
from itertools import product

from benchmarks.graphs.subjects import NODES, Subject, langgraph, longthread
from benchmarks.harness.process import isolated
from benchmarks.harness.report import table

_RUNS = 100


def run(rounds: int) -> str:
    os.environ.update(LANGSMITH_TRACING_V2="false", LONGTHREAD_ENABLE_TRACING="false")
    rows = [_row(shape, is_async, rounds) for shape, is_async in product(NODES, (False, True))]
    return table(("µs a node", "Longthread", "LangGraph", "Ratio"), rows)


def _row(shape: str, is_async: bool, rounds: int) -> tuple[str, float, float, str]:
    with isolated(longthread, shape, is_async) as own, isolated(langgraph, shape, is_async) as peer:
        samples = [[s.call(_seconds, is_async) for s in (own, peer)] for _ in range(rounds + 1)]
    ours, theirs = (
        statistics.median(warm) / _RUNS / NODES[shape] * 1e6
        for _, *warm in zip(*samples, strict=True)
    )
    door = "async, `ainvoke`" if is_async else "blocking, `invoke`"
    return f"{shape.title()} of {NODES[shape]}, {door}", ours, theirs, f"{theirs / ours:.1f}x"


def _seconds(subject: Subject, is_async: bool) -> float:
    runner, value, expected = subject

    async def awaited() -> list[object]:
        return [await runner.ainvoke(value) for _ in range(_RUNS)]

    start = time.perf_counter()
    outputs = asyncio.run(awaited()) if is_async else [runner.invoke(value) for _ in range(_RUNS)]
    seconds = time.perf_counter() - start
    if outputs != [expected] * _RUNS:
        raise RuntimeError(f"a graph gave {outputs[0]!r}, not {expected!r}")
    return seconds
