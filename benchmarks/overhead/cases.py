"""The rows of the tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.harness.script import Script
from benchmarks.overhead import measures
from benchmarks.overhead.driver import Driver, Mode
from benchmarks.overhead.workload import calls, pieces

PLAIN = Script(pieces("reply"))

_MS, _US = 1e3, 1e6


@dataclass(frozen=True)
class Case:
    """`target` is the least that the best peer's CPU over Longthread's should be."""

    label: str
    measure: Callable[[Driver], float]
    script: Script = PLAIN
    target: float | None = None
    scale: float = _MS
    streams: bool = False


def _turn(messages: int, conversations: int, target: float) -> Case:
    measure = partial(measures.turn, messages=messages, conversations=conversations)
    return Case(f"Turn at {messages:,} messages, ms", measure, target=target)


def _chunk(label: str, chunks: int, gap: float, target: float | None = None) -> Case:
    script = Script(pieces("streamed", chunks), gap=gap)
    return Case(label, partial(measures.chunk, chunks=chunks), script, target, _US, streams=True)


_LOOP = Case(
    "50-step tool loop, ms",
    partial(measures.whole_run, repeats=2),
    Script(PLAIN.pieces, calls(50)),
    target=3,
)
_ALL = (
    _turn(10, conversations=15, target=2.5),
    _turn(200, conversations=6, target=6),
    _turn(2_000, conversations=1, target=15),
    Case("Load 2,000 messages and answer, ms", partial(measures.first_turn, messages=2_000)),
    _LOOP,
    # In a burst one read brings many events; at a model's pace each one wakes the client.
    _chunk("Chunk, in a burst, µs", 3_000, gap=0, target=2.5),
    _chunk("Chunk, 1 ms apart, µs", 300, gap=0.001),
)

CASES = {
    Mode.ASYNC: _ALL,
    Mode.MIXED: (replace(_LOOP, target=None),),
    Mode.BLOCKING: tuple(replace(case, target=2 if case.streams else None) for case in _ALL),
}
