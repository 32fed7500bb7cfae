"""Replays recorded runs, and searches for each name that a reply needed and its view lacked."""

import importlib.util
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.harness.report import table
from longthread import ContextManager

_SHARED = Path(__file__).parents[3] / "shared"
_JUDGE = _SHARED / "judge" / "replay.py"
_COLUMNS = ("Runs", "Names missing", "Found", "Found in context", "CPU per search, ms")

Messages = list[dict[str, Any]]


def run(rounds: int) -> str:
    """The counts are the same every time, so there is one round."""
    if not _JUDGE.exists():
        return "Skipped: the judge and its recorded runs are not in ../shared."
    judge = _load(_JUDGE)
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    paths = sorted(_SHARED.glob("data/traces/*.gz"))
    for source, recorded, budget in judge.cases(paths, 1, judge.BUDGETS):
        totals[source].update(_replay(judge, recorded["messages"], budget))
    totals["all"] = sum(totals.values(), Counter())
    rows = [
        (
            source,
            total["missing"],
            f"{total['found'] / total['missing']:.1%}",
            f"{total['in context'] / total['missing']:.1%}",
            total["nanoseconds"] / total["missing"] / 1e6,
        )
        for source, total in totals.items()
        if total["missing"]
    ]
    return table(_COLUMNS, rows)


def _load(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _replay(judge: ModuleType, messages: Messages, budget: int) -> Counter[str]:
    manager, head = ContextManager(budget, model="gpt-4o"), judge.head_length(messages)
    total: Counter[str] = Counter()
    for index, message in enumerate(messages):
        if message["role"] == "assistant" and index >= head:
            view, history = manager.get_context(), messages[:index]
            for name in _missing(judge, view, history, message, budget):
                started = time.process_time_ns()
                answer = manager.recall(query=name)
                total["nanoseconds"] += time.process_time_ns() - started
                # The title repeats the query, and each line starts with its place.
                lines = [line.partition(": ")[2] for line in answer.split("\n")[1:]]
                found = [{"role": "assistant", "content": line} for line in lines]
                total["missing"] += 1
                total["found"] += any(name in judge.words_in(line)[0] for line in lines)
                total["in context"] += not _lacks(judge, found, history, name, budget)
        manager.add_message(message)
    return total


def _missing(
    judge: ModuleType, view: Messages, history: Messages, reply: dict[str, Any], budget: int
) -> list[str]:
    if not judge.missing(view, history, reply, budget)["names_missed"]:
        return []
    names = {name for text in judge.pieces(reply) for name in judge.words_in(text)[1]}
    return [name for name in sorted(names) if _lacks(judge, view, history, name, budget)]


def _lacks(judge: ModuleType, view: Messages, history: Messages, name: str, budget: int) -> bool:
    """The judge's verdict on a reply of this name alone. After a slash, any word is a name."""
    reply = {"role": "assistant", "content": f"/{name}"}
    return bool(judge.missing(view, history, reply, budget)["names_missed"])
