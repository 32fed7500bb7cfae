"""The long conversations in `../shared/data/memory`, with questions whose evidence is known."""

import gzip
import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from longthread import Memory
from longthread.memory.records import Draft

FOLDER = Path(__file__).parents[3] / "shared/data/memory"
SETS = {"LoCoMo": "locomo", "BEAM": "beam", "MemDaily": "memdaily_zh"}


@dataclass
class History:
    name: str
    turns: list[Draft]
    questions: list[tuple[str, set[int]]]  # with the indexes of the turns that answer it

    def stored(self, db: str, embeddings: bool) -> tuple[Memory, list[int]]:
        """Its memory, and each turn's id. A database that has it already is used as it is."""
        memory = Memory(db, user=self.name, embeddings=embeddings)
        ids = sorted(record.id for record in memory.list()) or memory.records.add(self.turns)
        memory.search("Index it.")
        return memory, ids


def histories(name: str) -> list[History]:
    """Weights and thresholds are fitted on those at even indexes. The others are held out."""
    with gzip.open(FOLDER / f"{SETS[name]}.jsonl.gz") as lines:
        return [_history(f"{name} {n}", json.loads(line)) for n, line in enumerate(lines)]


def _history(name: str, data: dict) -> History:
    turns, indexes = [], {}
    for session in data["sessions"]:
        at = datetime.fromisoformat(session["time"])
        for turn in session["turns"]:
            indexes[turn["id"]] = len(turns)
            turns.append(Draft(turn["text"], speaker=turn["speaker"], at=at))
            at += timedelta(seconds=20)
    questions = [
        (question["question"], evidence)
        for question in data["questions"]
        if question.get("category") != "adversarial"
        and (evidence := {indexes[id] for id in question["evidence"] if id in indexes})
    ]
    return History(name, turns, questions)
