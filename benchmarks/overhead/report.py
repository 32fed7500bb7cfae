"""The tables of the overhead benchmark."""

from benchmarks.harness.mock import mock_provider
from benchmarks.harness.report import table, verdict
from benchmarks.overhead.compare import Medians, crowds, starts, warm_processes
from benchmarks.overhead.driver import Mode

_PEERS = ("agno", "LangChain", "Pydantic AI", "Agents SDK")
_LIBRARIES = ("Longthread", *_PEERS, "Bare")
_COLUMNS = (*_LIBRARIES, "Best peer / Longthread", "Target")


def run(rounds: int) -> str:
    with mock_provider() as mock:
        parts = {mode.value: list(warm_processes(mock, mode, rounds)) for mode in Mode}
        parts["In a fresh process"] = [*crowds(mock, rounds), *starts(mock, rounds)]
    return "\n\n".join(
        table((title, *_COLUMNS), (_cells(*row) for row in rows)) for title, rows in parts.items()
    )


def _cells(label: str, medians: Medians, target: float | None) -> list[str | float]:
    best: Medians = {}  # a library that runs in several ways is shown at its best
    for name, value in medians.items():
        library = name.partition(",")[0]
        best[library] = min(value, best.get(library, value))
    ratio = min(best[peer] for peer in _PEERS if peer in best) / best["Longthread"]
    judged = verdict(target, met=ratio >= target) if target else ""
    return [label, *(best.get(name, "n/a") for name in _LIBRARIES), f"{ratio:.2f}x", judged]
