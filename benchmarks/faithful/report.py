"""Replays every recorded run at several budgets, and audits each view."""

import gzip
import json
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.faithful.audit import Audit
from benchmarks.harness.report import table
from longthread import ContextWarning, Thread

_DATA = Path(__file__).parents[3] / "shared" / "data"
_BUDGETS = {"traces": (1_000, 4_000, 16_000), "long": (16_000, 96_000)}
_COLUMNS = {
    "replays": "Replays",
    "views": "Views",
    "excerpts": "Excerpts",
    "digests": "Digests",
    "runs": "Runs between marks",
    "recalled": "Messages recalled",
    "faults": "Faults",
}


def run(rounds: int) -> str:
    """The counts hardly vary, so there is one round."""
    if not _DATA.exists():
        return "Skipped: the recorded runs are not in ../shared."
    totals: dict[str, Counter[str]] = {}
    faults: list[str] = []
    for folder, budgets in _BUDGETS.items():
        for path in sorted((_DATA / folder).glob("*.gz")):
            total = totals[path.name.split(".")[0]] = Counter()
            for messages in runs_in(path):
                for budget in budgets:
                    audit = replay(messages, budget)
                    total.update(audit.counts, faults=len(audit.faults), replays=1)
                    faults += audit.faults
    totals["all"] = sum(totals.values(), Counter())
    rows = [(name, *(total[key] for key in _COLUMNS)) for name, total in totals.items()]
    return "\n".join([table(("Source", *_COLUMNS.values()), rows), *faults[:20]])


def runs_in(path: Path) -> list[list[dict[str, Any]]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line)["messages"] for line in lines]


def replay(messages: list[dict[str, Any]], budget: int) -> Audit:
    """The budget is on top of the system text, which may not be cut."""
    system = Thread([message for message in messages if message["role"] == "system"])
    audit = Audit(Thread(compression_max_tokens=budget + system.token_count()))
    with warnings.catch_warnings(action="ignore", category=ContextWarning):
        for message in messages:
            if message["role"] == "assistant":
                audit.check_view()
            audit.add(message)
    audit.check_recall()
    return audit
