"""Judges whether a passage bears on a query at all. A rank cannot: something always comes first."""

from __future__ import annotations

import numpy as np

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
ENOUGH, ENOUGH_BY_WORDS = 0.3, 0.3
_WORDS = 0.5


def relevance(candidates: Candidates, unrelated: Floats | None) -> Floats:
    """1 or more for those that are relevant. `unrelated` has the query's cosines to `UNRELATED`."""
    coverage = candidates.match.coverage()[candidates.passages]
    if candidates.meaning is None or unrelated is None:
        return coverage / ENOUGH_BY_WORDS
    chance = float(np.sort(unrelated)[-2:].mean())
    closeness = (candidates.meaning.cosine[candidates.passages] - chance) / max(1 - chance, 1e-6)
    return (closeness.clip(0) + _WORDS * coverage) / ENOUGH
