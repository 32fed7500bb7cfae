"""How much each signal counts. `python -m benchmarks.memory.tune` fits these."""

from __future__ import annotations

import numpy as np

from longthread.memory.search.vectors import Floats

# With vectors, and by words only.
WEIGHTS = {
    # The query's words
    "clause": (3.1, 3.4),  # BM25 for the one question in the query that it suits best
    "words": (-0.59, -0.58),  # BM25 for all of it, which the others in this group count again
    "words_in_long": (0.74, 0.5),
    "lead": (0.91, 0.55),  # how far it is ahead of every other memory
    "phrases": (0.6, 0.53),  # they are next to each other, as in the query
    "words_nearby": (0.9, 1.58),  # they are in this turn or its neighbours
    "words_before": (0.58, 1.06),  # in the turn before last, usually the same speaker's
    "words_asked": (1.05, 1.62),  # those that it lacks are in the question that it answers
    "words_in_sitting": (1.03, 1.34),
    "related": (0.79, 1.12),  # it shares other rare words with the best matches
    # The query's vector
    "meaning": (0.92, 0.0),
    "meaning_and_words": (-1.95, 0.0),  # the two are partly the same evidence
    "meaning_of_opening": (0.9, 0.0),  # of its first passage
    "meaning_asked": (0.27, 0.0),  # of the question that it answers
    "meaning_nearby": (1.4, 0.0),
    "meaning_in_sitting": (0.64, 0.0),
    # Who and when
    "speaker": (2.43, 2.32),  # the query names them
    "period": (3.92, 3.58),  # it was said in or near the period that the query names
    "dated_in_period": (1.38, 1.5),  # and it mentions a time
    "tells_when": (1.73, 1.87),  # the query asks when, and it mentions a time
    # Whatever is asked
    "personal": (0.62, 0.66),  # more "I" than "you"
    "standing": (0.61, 0.81),  # it states a rule or a preference
    "numbers": (0.47, 0.53),
    "names": (0.37, 0.36),
    "news": (0.3, 0.34),  # it has words that were never used before
    "early": (0.59, 0.63),  # in its sitting
    "ends_asking": (-0.35, -0.3),
    "wordy": (-0.43, -0.53),
    "long": (-1.25, -1.35),  # with more passages, one is likelier to match by chance
    "assistant": (-1.32, -1.23),
}


def score(signals: dict[str, Floats]) -> Floats:
    column = 0 if "meaning" in signals else 1
    total: Floats = np.sum([WEIGHTS[name][column] * signals[name] for name in signals], axis=0)
    return total
