"""The tables of the growth benchmark."""

import os
from functools import partial

from benchmarks.growth.measure import Cost, measure
from benchmarks.growth.workload import SHAPES, conversation, huge_result
from benchmarks.harness.report import table

MESSAGES, COMPARED_AT, MEGABYTES = (1_000, 10_000, 100_000), 10_000, (5, 50)

_AT_ONCE = ("`Thread`, at once", "`ContextManager`, at once", "`compress()`")
_BY_STEP = ("`Thread`, step by step", "`ContextManager`, step by step")
# tiktoken downloads its vocabulary, unless it has a copy.
_TIKTOKEN = (" with tiktoken",) if "TIKTOKEN_CACHE_DIR" in os.environ else ()
_OURS_BY_PEER = {
    f"agent-context-manager{setting}, {way}": f"`ContextManager`, {way}"
    for way in ("step by step", "at once")
    for setting in (*_TIKTOKEN, " with our tokenizer", "")
} | {"agent-ctx-compress": "`compress()`"}


def run(rounds: int) -> str:
    costs = {
        subject: [measure(subject, partial(conversation, size), rounds) for size in MESSAGES]
        for subject in (*_AT_ONCE, *_BY_STEP)
    }
    lengths = table(
        ("Messages", *(f"{size:,}" for size in MESSAGES)),
        ([subject, *map(_cell, row)] for subject, row in costs.items()),
    )
    ours = {subject: row[MESSAGES.index(COMPARED_AT)] for subject, row in costs.items()}
    return "\n\n".join([lengths, _huge_results(rounds), _peers(ours, rounds)])


def _huge_results(rounds: int) -> str:
    rows = [
        [
            f"{shape}, {size} MB",
            *(_cell(measure(s, partial(huge_result, shape, size), rounds)) for s in _AT_ONCE),
        ]
        for shape in SHAPES
        for size in MEGABYTES
    ]
    return table(("One result", *(subject.partition(",")[0] for subject in _AT_ONCE)), rows)


def _peers(ours: dict[str, Cost], rounds: int) -> str:
    rows = []
    for peer, subject in _OURS_BY_PEER.items():
        cost = measure(peer, partial(conversation, COMPARED_AT), rounds)
        rows.append((peer, _cell(cost), f"{cost.seconds / ours[subject].seconds:.2f}x"))
    return table((f"{COMPARED_AT:,} messages", "Peer", "Peer's time / Longthread's"), rows)


def _cell(cost: Cost) -> str:
    return f"{cost.seconds:.3f} s, {cost.megabytes:,.0f} MB"
