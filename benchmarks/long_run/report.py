"""The table of the long run."""

from itertools import pairwise
from statistics import fmean, median

from benchmarks.harness.mock import mock_provider
from benchmarks.harness.process import isolated
from benchmarks.harness.report import table
from benchmarks.harness.script import Script
from benchmarks.long_run import workload
from benchmarks.long_run.replay import Replay

STEPS, BUDGET, PARTS = 1_000, 8_000, 5

_COLUMNS = (
    "Steps",
    "Mean CPU per step, ms",
    "Against the first fifth",
    "Slowest step, ms",
    "Tool output, kB",
    "Compactions",
    "Largest request, bytes / 4",
)


def run(rounds: int) -> str:
    length = STEPS // PARTS
    steps = workload.steps(length, PARTS)
    script = Script(("Fixed.",), tuple((step.tool, {"path": step.target}) for step in steps))
    with mock_provider() as mock, isolated(Replay, mock.url, steps, BUDGET) as replay:
        with mock.playing(script) as heard:
            replay.call(Replay.run)  # the warm-up, which loads the tokenizer
        runs = [replay.call(Replay.run) for _ in range(rounds)]
    if len(heard) != STEPS + 1:
        raise RuntimeError(f"{STEPS:,} steps took {len(heard):,} requests")
    compacted = [after.messages <= before.messages for before, after in pairwise(heard)]
    parts = [slice(start, start + length) for start in range(0, STEPS, length)]
    means = [median(fmean(times[part]) for times in runs) for part in parts]
    rows = [
        (
            f"{part.start + 1}-{part.stop}",
            mean * 1e3,
            f"{mean / means[0]:.2f}x",
            median(max(times[part]) for times in runs) * 1e3,
            sum(len(step.output) for step in steps[part]) // 1_000,
            sum(compacted[part]),
            max(request.tokens for request in heard[1:][part]),
        )
        for part, mean in zip(parts, means, strict=True)
    ]
    return table(_COLUMNS, rows)
