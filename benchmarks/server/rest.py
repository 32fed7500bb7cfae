"""Requests a second on `/compress`."""

import statistics
import time

import httpx2

from benchmarks.growth.workload import Json, conversation
from benchmarks.harness.report import table, verdict
from benchmarks.overhead.workload import history
from benchmarks.server.subjects import Running, agent_ctx_compress, longthread, running

MESSAGES = 200
_BODIES, _TARGET = 5, 2


def chat(messages: int, seed: str) -> list[Json]:
    return [
        {"role": role, "content": text}
        for turn in history(messages, seed)
        for role, text in zip(("user", "assistant"), turn, strict=True)
    ]


def throughput(rounds: int) -> str:
    """No body is sent twice, so that no cache can answer."""
    total = MESSAGES * _BODIES * (rounds + 1)
    run = conversation(total)
    workloads = (
        ("A chat", chat(total, "rest"), True),
        ("A coding agent's run", run, True),
        ("The same, `summarize_long` off", run, False),
    )
    with running(longthread) as own, running(agent_ctx_compress) as peer:
        rows = [_row(*workload, own, peer) for workload in workloads]
    header = ("Requests a CPU second", "Longthread", "agent-ctx-compress", "Ratio", "By the clock")
    return table((*header, "Target"), rows)


def _row(
    name: str, messages: list[Json], shortens: bool, *servers: Running
) -> tuple[str | float, ...]:
    bodies = [
        {"messages": messages[n : n + MESSAGES], "target_ratio": 0.3, "summarize_long": shortens}
        for n in range(0, len(messages), MESSAGES)
    ]
    batches = [bodies[start : start + _BODIES] for start in range(0, len(bodies), _BODIES)]
    _, *samples = [[rate for s in servers for rate in _rates(s, batch)] for batch in batches]
    ours, our_wall, theirs, their_wall = map(statistics.median, zip(*samples, strict=True))
    ratios = f"{ours / theirs:.2f}x", f"{our_wall / their_wall:.2f}x"
    return name, ours, theirs, *ratios, verdict(_TARGET, met=ours >= _TARGET * theirs)


def _rates(server: Running, bodies: list[Json]) -> tuple[float, float]:
    with httpx2.Client(base_url=server.url, timeout=60) as client:
        cpu, wall = server.cpu_seconds(), time.perf_counter()
        for body in bodies:
            reply = client.post("/compress", json=body).raise_for_status()
            if reply.json()["messages_original"] != MESSAGES:
                raise RuntimeError("a server did not read every message")
        wall, cpu = time.perf_counter() - wall, server.cpu_seconds() - cpu
    return len(bodies) / cpu, len(bodies) / wall
