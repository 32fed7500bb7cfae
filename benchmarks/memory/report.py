"""The tables of the memory benchmark."""

import os
import tempfile
import time
from statistics import fmean

import numpy as np

from benchmarks.harness.process import isolated
from benchmarks.harness.report import table
from benchmarks.memory import large, unrelated
from benchmarks.memory.data import FOLDER, SETS, History, histories

_K = 10


def run(rounds: int) -> str:
    if not FOLDER.exists():
        return "Skipped: the conversations are not in ../shared."
    with tempfile.TemporaryDirectory() as folder:
        places = {"SQLite": f"{folder}/large.db"}
        if url := os.environ.get("LONGTHREAD_TEST_POSTGRES"):
            places["PostgreSQL"] = url
        return f"{quality(f'{folder}/sets.db')}\n\n{at_scale(places, rounds)}"


def quality(db: str) -> str:
    recalls, judgements = [], []
    for embeddings in (True, False):
        for name in SETS:
            label, every = name if embeddings else f"{name}, words only", histories(name)
            tuning, held_out = (_recalls(db, embeddings, every[half::2]) for half in (0, 1))
            groups = tuning, held_out, tuning + held_out
            means = [f"{fmean(recall for recall, _ in group):.3f}" for group in groups]
            recalls.append((label, *means, fmean(spent for _, spent in groups[-1]) * 1e3))
            others = unrelated.CHINESE if name == "MemDaily" else unrelated.ENGLISH
            judgements.append((label, *_judged(db, embeddings, every[1::2], others)))
    return "\n\n".join(
        [
            table((f"Recall@{_K}", "Tuning half", "Other half", "All", "CPU, ms"), recalls),
            table(("`relevant=True`", "Evidence kept", "Unrelated answered"), judgements),
        ]
    )


def at_scale(places: dict[str, str], rounds: int) -> str:
    rows = []
    for name, db in places.items():
        large.fill(db)
        with isolated(large.Searcher, db) as searcher:
            first = searcher.call(large.Searcher.first)
            measures = large.Searcher.usual, large.Searcher.after_adding
            later = [np.median([searcher.call(m) for _ in range(rounds)], 0) for m in measures]
        for unit, times in zip(("CPU", "clock"), np.transpose([*later, first]), strict=True):
            rows.append((f"{name}, {unit}", *times))
    return table((f"{large.TURNS:,} turns, ms", "Search", "After an `add`", "First"), rows)


def _recalls(db: str, embeddings: bool, chosen: list[History]) -> list[tuple[float, float]]:
    """For each question, its recall and its CPU seconds."""
    results = []
    for history in chosen:
        memory, ids = history.stored(db, embeddings)
        for question, evidence in history.questions:
            started = time.process_time()
            hits = {hit.id for hit in memory.search(question, _K)}
            found = sum(ids[n] in hits for n in evidence)
            results.append((found / min(_K, len(evidence)), time.process_time() - started))
    return results


def _judged(db: str, embeddings: bool, chosen: list[History], others: list[str]) -> list[str]:
    kept, answered = [], []
    for history in chosen:
        memory, ids = history.stored(db, embeddings)
        for question, evidence in history.questions:
            hits = {hit.id for hit in memory.search(question, _K, relevant=True)}
            kept.append(any(ids[n] in hits for n in evidence))
        answered += [bool(memory.search(other, relevant=True)) for other in others]
    return [f"{fmean(kept):.0%}", f"{fmean(answered):.0%}"]
