"""Search with very many turns stored."""

import random
import time
import zlib
from datetime import datetime, timedelta

import numpy as np

from benchmarks.memory.data import histories
from longthread import Memory, Vector
from longthread.memory.records import Draft

TURNS = 100_000
_QUESTIONS, _SITTING = 40, 20


class _Random(Vector):
    """Stands in for the default model while filling: a scan costs the same whatever the numbers."""

    def vector(self, texts):
        return np.stack([np.random.default_rng(zlib.crc32(t.encode())).random(384) for t in texts])


def fill(db: str) -> None:
    said = [turn for history in histories("LoCoMo") for turn in history.turns]
    start, turns = datetime(2020, 1, 1), []
    for n, turn in enumerate(random.Random(0).choices(said, k=TURNS)):
        at = start + timedelta(hours=8 * (n // _SITTING), minutes=n % _SITTING)
        turns.append(Draft(f"{turn.text} #{n}", speaker=turn.speaker, at=at))
    memory = Memory(db, user="large", embeddings=_Random())
    memory.records.add(turns)
    memory.search("Index it.")


class Searcher:
    """Each measure is milliseconds of this process's CPU, and by the clock."""

    def __init__(self, db: str) -> None:
        self.memory = Memory(db, user="large")
        self.questions = [question for question, _ in histories("LoCoMo")[0].questions[:_QUESTIONS]]
        Vector().vector("Load the model.")

    def first(self) -> np.ndarray:
        return self._timed(self.questions[0])

    def usual(self) -> np.ndarray:
        return np.median([*map(self._timed, self.questions)], axis=0)

    def after_adding(self) -> np.ndarray:
        times = []
        for question in self.questions:
            self.memory.add("One more thing happened.")
            times.append(self._timed(question))
        return np.median(times, axis=0)

    def _timed(self, question: str) -> np.ndarray:
        started = time.process_time(), time.perf_counter()
        self.memory.search(question)
        return np.subtract((time.process_time(), time.perf_counter()), started) * 1e3
