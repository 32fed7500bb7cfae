"""Judges whether a passage bears on a query at all. A rank cannot: something always comes first."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from longthread.memory.search.signals import Candidates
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
_CLOSE, _WORDS_BONUS = 0.24, 0.15
_MOST_WORDS, _SOME_WORDS, _RARE_WORDS = 0.35, 0.1, 1.8


def is_relevant(candidates: Candidates, unrelated: Floats | None) -> NDArray[np.bool_]:
    """`unrelated` has the query's cosines to `UNRELATED`. Without it, words alone decide."""
    match, passages = candidates.match, candidates.passages
    shares = [match.coverage(clause) for clause in candidates.query.clauses]
    share: Floats = np.max(shares or [match.coverage()], axis=0)[passages]
    if candidates.meaning and unrelated is not None:
        chance = float(np.sort(unrelated)[-2:].mean())
        closeness = (candidates.meaning.cosine[passages] - chance) / max(1 - chance, 1e-6)
        return np.asarray(closeness + _WORDS_BONUS * share >= _CLOSE)
    rare_words = match.total(match.rarity[match.word] / match.rarest)[passages]
    several_rare = (share >= _SOME_WORDS) & (rare_words >= _RARE_WORDS)
    return np.asarray((share >= _MOST_WORDS) | several_rare)
