"""The time and memory of one subject on one input, in a fresh process."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.growth.subjects import SUBJECTS
from benchmarks.growth.workload import Json, conversation
from benchmarks.harness.process import isolated

_WARM_UP = 600  # messages: enough to load the tokenizer and to compact
_LONG = 10  # seconds: a longer run is not repeated


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(subject: str, workload: Callable[[], list[Json]], rounds: int) -> Cost:
    costs: list[Cost] = []
    while len(costs) < rounds and not any(cost.seconds > _LONG for cost in costs):
        with isolated(workload) as process:
            costs.append(process.call(_cost, subject))
    return Cost(*map(median, zip(*costs, strict=True)))


def _cost(messages: list[Json], subject: str) -> Cost:
    run = SUBJECTS[subject]
    run(conversation(_WARM_UP))
    Path("/proc/self/clear_refs").write_text("5")  # lowers the peak to the present size
    before, started = _peak_megabytes(), time.process_time()
    run(messages)
    return Cost(time.process_time() - started, _peak_megabytes() - before)


def _peak_megabytes() -> float:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6
