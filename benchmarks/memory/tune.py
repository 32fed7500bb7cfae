"""Fits the weights of search's signals: `python -m benchmarks.memory.tune DATABASE`.

The database keeps the vectors between runs.
"""

import random
import re
import sys
from collections import Counter

import numpy as np

from benchmarks.memory.data import SETS, History, histories
from longthread.memory.search.analysis import words
from longthread.memory.search.ranking import WEIGHTS

_SHARES = {"LoCoMo": 1.0, "BEAM": 0.4, "MemDaily": 0.3}
_LOOKUP_SHARE, _LOOKUPS = 0.1, 20
_SHRINKAGE, _STEPS = 1e-3, 12


def lookups(history: History) -> list[tuple[str, set[int]]]:
    """Searches for a word that only one turn has, which questions alone would not teach."""
    counts = Counter(word for turn in history.turns for word in set(words(turn.text)))
    every = []
    for n, turn in enumerate(history.turns):
        phrases = re.findall(r"\b([a-z]+ [a-z]+ ([a-z]{6,}))\b", turn.text)
        rare = [
            (phrase, last) for phrase, last in phrases if [counts[w] for w in words(last)] == [1]
        ]
        if rare:
            every.append((rare[-1][n // 2 % 2], {n}))
    return random.Random(0).sample(every, min(_LOOKUPS, len(every)))


def examples(db: str, embeddings: bool, chosen: list[History], questions_of) -> list:
    """For each question, its candidates' signals, and which of them are evidence."""
    found = []
    for history in chosen:
        memory, ids = history.stored(db, embeddings)
        for question, evidence in questions_of(history):
            if shortlist := memory.searcher.candidates(question):
                candidates, _ = shortlist
                signals, absent = candidates.signals(), np.zeros(len(candidates.positions))
                listed = candidates.timeline.memory[candidates.positions]
                right = np.isin(listed, [ids[n] for n in evidence]) / len(evidence)
                found.append((np.array([signals.get(name, absent) for name in WEIGHTS]).T, right))
    return found


def fit(groups: list[tuple[float, list]]) -> np.ndarray:
    """Newton's method on the likelihood of the evidence under a softmax of the scores."""
    weights = np.zeros(len(WEIGHTS))
    for _ in range(_STEPS):
        slope, curve = _SHRINKAGE * weights, _SHRINKAGE * np.eye(len(weights))
        for share, group in groups:
            for signals, right in group:
                odds = np.exp(signals @ weights)
                chances = odds / odds.sum()
                centred = signals - chances @ signals
                slope -= share / len(group) * right @ centred
                curve += share / len(group) * right.sum() * (centred.T * chances) @ centred
        step = np.linalg.solve(curve, slope)
        weights -= step / max(1, np.abs(step).max())
    return weights


def tuned(db: str, embeddings: bool) -> np.ndarray:
    groups = []
    for name in SETS:
        half = histories(name)[::2]
        groups.append((_SHARES[name], examples(db, embeddings, half, lambda h: h.questions)))
        groups.append((_LOOKUP_SHARE, examples(db, embeddings, half, lookups)))
    return fit(groups)


if __name__ == "__main__":
    for name, *pair in zip(
        WEIGHTS, tuned(sys.argv[1], True), tuned(sys.argv[1], False), strict=True
    ):
        print(f'"{name}": ({pair[0]:.2f}, {pair[1]:.2f}),')
