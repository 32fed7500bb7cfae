"""How much each signal counts. `python -m benchmarks.memory.tune` fits these."""

from __future__ import annotations

import numpy as np

from longthread.memory.search.vectors import Floats

# With vectors, and by words only.
WEIGHTS = {
    # The query's words
    "words": (-0.25, -0.02),  # BM25; the signals below overlap it, so it corrects them
    "all_words": (1.45, 0.84),  # nearly all of them are in one passage
    "opening_words": (-0.75, -0.15),  # BM25 of the first passage
    "clause": (2.66, 3.03),  # BM25 for the one question in the query that it suits best
    "phrases": (0.38, 0.3),  # they are next to each other, as in the query
    "words_nearby": (1.85, 2.2),  # they are in this turn or its neighbours
    "words_asked": (0.92, 1.68),  # those that it lacks are in the question that it answers
    "words_in_sitting": (1.23, 1.3),
    "related": (0.8, 1.0),  # it shares other rare words with the best matches
    # The query's vector
    "meaning": (1.42, 0.0),
    "meaning_asked": (0.44, 0.0),  # of the question that it answers
    "meaning_before": (0.63, 0.0),  # of the turn before last, usually the same speaker's
    "meaning_after": (0.27, 0.0),  # of the reply to it
    "meaning_nearby": (0.76, 0.0),
    "meaning_in_sitting": (0.7, 0.0),
    # Who and when
    "speaker": (2.38, 2.31),  # the query names them
    "period": (3.37, 3.18),  # it was said in or near the period that the query names
    "dated_in_period": (1.41, 1.46),  # and it mentions a time
    "tells_when": (1.59, 1.68),  # the query asks when, and it mentions a time
    # Whatever is asked
    "personal": (0.62, 0.72),  # more "I" than "you"
    "numbers": (0.47, 0.5),
    "names": (0.32, 0.34),
    "early": (0.67, 0.46),  # news comes at the start of a sitting
    "ends_asking": (-0.37, -0.34),
    "long": (-1.07, -1.07),  # with more passages, one is likelier to match by chance
    "assistant": (-0.89, -0.67),
}


def score(signals: dict[str, Floats]) -> Floats:
    column = 0 if "meaning" in signals else 1
    total: Floats = np.sum([WEIGHTS[name][column] * signals[name] for name in signals], axis=0)
    return total
