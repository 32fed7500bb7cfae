"""Judges whether a passage is related to a query at all. Rank cannot tell: one is always first."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from longthread.memory.search.ranking import Candidates
from longthread.memory.search.vectors import Floats

# Models differ in the cosine that they give to unrelated texts. These show what it is for a query.
UNRELATED = [
    "The committee postponed its vote on the harbour dredging.",
    "Basalt forms when lava cools quickly at the surface.",
    "I left the blue folder on the third shelf.",
    "Okay, thanks, that sounds good to me.",
    "Hello there, how are you today?",
    "Could you tell me a bit more about that?",
    "委员会推迟了关于港口疏浚的表决。",
    "玄武岩是岩浆在地表迅速冷却形成的。",
    "我把蓝色的文件夹放在第三层架子上了。",
    "好的，谢谢，我觉得这样不错。",
    "你好，今天过得怎么样？",
    "你能再多说一点吗？",
]
# The thresholds below were tuned on half of the histories in `benchmarks/memory`.
_MIN_CLOSENESS = 0.24  # On this scale, an unrelated text is 0 and an identical one is 1.
_WORDS_BONUS = 0.15  # Having all of the query's words adds this much closeness.
_MIN_COVERAGE = 0.35  # Without vectors, this share of the query's words is enough.
_MIN_COVERAGE_IF_RARE = 0.1  # A smaller share will do if the words are rare.
_MIN_RARE_WORDS = 1.8  # Words count by their rarity, up to 1 each, so this takes at least two.


def is_relevant(candidates: Candidates, unrelated: Floats | None) -> NDArray[np.bool_]:
    """`unrelated` has the query's cosines to `UNRELATED`. Without it, words alone decide."""
    match, passages = candidates.match, candidates.passages
    shares = [match.coverage(clause) for clause in candidates.query.clauses]
    share: Floats = np.max(shares or [match.coverage()], axis=0)[passages]
    if candidates.meaning and unrelated is not None:
        baseline = float(np.sort(unrelated)[-2:].mean())
        closeness = (candidates.meaning.cosine[passages] - baseline) / max(1 - baseline, 1e-6)
        return np.asarray(closeness + _WORDS_BONUS * share >= _MIN_CLOSENESS)
    rare_words = match.total(match.rarity[match.word] / match.rarest)[passages]
    several_rare = (share >= _MIN_COVERAGE_IF_RARE) & (rare_words >= _MIN_RARE_WORDS)
    return np.asarray((share >= _MIN_COVERAGE) | several_rare)
