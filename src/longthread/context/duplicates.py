"""Finds texts that repeat an earlier one, in time that grows only with their number."""

from __future__ import annotations

import re
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat

from longthread.context.excerpts.pieces import names_in
from longthread.text import CJK, similarity, terms

_PROBES, _CANDIDATES = 4, 4
# However alike two texts are otherwise, they say different things if these differ.
_DECISIVE = re.compile(
    r"(?=[\dA-Zcnw不没别无未非])"  # only for speed
    r"(?:\d+|(?i:\b(?:no|not|cannot|never|without)\b|n['’]t)"
    r"|(?<=[a-z,] )[A-Z][a-z]+|[不没别无未非])"
)
# What may be a name or not: such words can be added to a copy, but not exchanged for others.
_NAME_LIKE = re.compile(rf"\b[A-Z][a-z]+|[{CJK}]")


def near_duplicates(texts: Sequence[str], threshold: float) -> Iterator[tuple[int, int]]:
    """The index of each duplicate, with that of the earlier text that it repeats.

    Texts are compared by their pairs of adjacent words, so order matters. Each is compared only
    with the last few that share one of its smallest hashes, as near copies nearly always do.
    """
    exact: dict[str, int] = {}
    buckets: dict[int, deque[tuple[int, set[str]]]] = defaultdict(lambda: deque(maxlen=_CANDIDATES))
    for index, text in enumerate(texts):
        if (first := exact.setdefault(text, index)) != index:
            yield index, first
            continue
        words = terms(text)
        pairs = set(map(" ".join, pairwise(["", *words, ""])))
        facts = " ".join([*map(str.lower, _DECISIVE.findall(text)), *sorted(names_in(text))])
        seed = zlib.crc32(facts.encode())
        probes = sorted(map(zlib.crc32, map(str.encode, pairs), repeat(seed)))[:_PROBES]
        rivals = (rival for probe in probes if words for rival in buckets.get(probe, ()))
        alike = (i for i, theirs in rivals if similarity(pairs, theirs) >= threshold)
        match = next((i for i in alike if not _exchanges_names(text, texts[i])), None)
        if match is None:
            for probe in probes:
                buckets[probe].append((index, pairs))
        else:
            exact[text] = match
            yield index, match


def _exchanges_names(first: str, second: str) -> bool:
    mine, theirs = set(_NAME_LIKE.findall(first)), set(_NAME_LIKE.findall(second))
    return bool(mine - theirs and theirs - mine)
