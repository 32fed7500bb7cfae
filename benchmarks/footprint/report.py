"""The table of the footprint benchmark."""

from benchmarks.footprint.run import LongRun
from benchmarks.harness.process import isolated
from benchmarks.harness.report import table

STEPS, PARTS, WARM_UP = 100_000, 5, 1_000

_COLUMNS = ("Steps", "Log as JSON, MB", "Rise in memory, MB", "Memory / log", "CPU per step, ms")


def run(rounds: int) -> str:
    """One run is enough: memory does not vary with the machine's load."""
    rows, length = [], STEPS // PARTS
    with isolated(LongRun) as agent:
        agent.call(LongRun.advance, WARM_UP)
        agent.call(LongRun.restart)
        before = agent.call(LongRun.weigh)
        for steps in range(length, STEPS + 1, length):
            seconds = agent.call(LongRun.advance, length)
            now, log = agent.call(LongRun.weigh), agent.call(LongRun.log_bytes)
            rise = now.resident - before.resident
            rows.append((f"{steps:,}", log / 1e6, rise / 1e6, f"{rise / log:.2f}x", seconds * 1e3))
        agent.call(LongRun.restart)
        after = agent.call(LongRun.weigh)
    return (
        f"{table(_COLUMNS, rows)}\n\nPython's live allocations: {before.blocks:,} before the run, "
        f"{now.blocks:,} at its end, and {after.blocks:,} once the thread is dropped."
    )
