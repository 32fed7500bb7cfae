"""The tables of the overhead benchmark."""

from benchmarks.clients import CLIENTS
from benchmarks.harness.mock import mock_provider
from benchmarks.harness.report import table, verdict
from benchmarks.overhead.compare import Medians, fresh_processes, warm_processes
from benchmarks.overhead.driver import Mode

_COLUMNS = (*CLIENTS, "Best agno / Longthread", "Target")


def run(rounds: int) -> str:
    tables = []
    with mock_provider() as mock:
        for mode in Mode:
            rows = [
                _row(case.label, medians, case.target if mode is Mode.ASYNC else None)
                for case, medians in warm_processes(mock, mode, rounds)
            ]
            tables.append(table((mode.value, *_COLUMNS), rows))
        rows = [_row(label, medians) for label, medians in fresh_processes(mock, rounds)]
        tables.append(table(("In a fresh process", *_COLUMNS), rows))
    return "\n\n".join(tables)


def _row(label: str, medians: Medians, target: float | None = None) -> list[str | float]:
    peer = min(value for name, value in medians.items() if name.startswith("agno"))
    ratio = peer / medians["Longthread"]
    judged = verdict(target, met=ratio >= target) if target else ""
    return [label, *medians.values(), f"{ratio:.2f}x", judged]
