"""Turns a text into what the index stores: its passages, their words, and its traits."""

from __future__ import annotations

import math
import re
import unicodedata
import zlib
from collections.abc import Iterator
from itertools import takewhile

import Stemmer

from longthread import forks
from longthread.encoding import byte_size
from longthread.memory.search.dates import TIME_WORD
from longthread.text import CJK, terms

# An embedding model must read a passage whole. This is about 150 English or 200 Chinese tokens.
_PASSAGE_BYTES = 600
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"\n|[.!?]\s|[。！？]", r"[\s，、；]")]


_STOP_WORDS = """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing done during each for from had has have having he her here hers
    him his how i if in into is it its just ll m me might more most much my of on or other our out
    over re s she should so some such t than that the their them then there these they this those
    to too up us ve very was we were what when where which while who whom whose why will with would
    you your hello hey hi ok okay thank thanks yeah yes 你好 您好 谢谢 好的
    的 了 是 我 你 他 她 它 们 吗 呢 啊 吧 呀 在 有 和 也 都 就 这 那 个 什 么 哪 谁 啥
"""
# A stemmer cannot reduce these forms to their base form, which comes first in each group.
_IRREGULAR = """
    become became, begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, child children, choose chose chosen, come came, draw drew drawn, drink drank,
    drive drove driven, eat ate eaten, fall fell fallen, feel felt, fight fought, find found,
    fly flew flown, forget forgot forgotten, get got gotten, give gave given, go went gone,
    grow grew grown, hear heard, hold held, keep kept, know knew known, lead led, learn learnt,
    lose lost, make made, man men, meet met, pay paid, ride rode ridden, run ran, say said,
    see saw seen, sell sold, send sent, sing sang sung, sleep slept, speak spoke spoken,
    spend spent, swim swam, take took taken, teach taught, tell told, think thought,
    throw threw thrown, wear wore worn, win won, woman women, write wrote written
"""
_SKIPPED = frozenset(_STOP_WORDS.split())
_BASE_FORM = {form: row[0] for row in map(str.split, _IRREGULAR.split(",")) for form in row}
_ACCENT = re.compile("[\u0300-\u036f]")
_CHARACTER = re.compile(f"[{CJK}]")
_stemmer, _stemming = Stemmer.Stemmer("english"), forks.Lock()

TRAITS = (
    "has_question",
    "ends_in_question",
    "personal",
    "numbers",
    "names",
    "mentions_time",
    "preference",
)

_ME = re.compile(r"\b(?:i|me|my|we|our)\b|我", re.IGNORECASE)
_YOU = re.compile(r"\byour?\b|[你您]", re.IGNORECASE)
_NAME = re.compile(r'(?<=[a-z] )[A-Z][a-z]{2,}|"[A-Z]')
_PREFERENCE = re.compile(
    r"\b(?:always|never|prefer\w*|favou?rite|allergic|from now on)\b|总是|从不|从来|最喜欢|过敏",
    re.IGNORECASE,
)
_OPENING_CHARS = 600  # Only the opening is searched, since any long text has a name somewhere.


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each passage starts and stops: at a paragraph's end, or a sentence's, or a word's."""
    start = 0
    while start < len(text):
        window = text[start : start + _PASSAGE_BYTES]
        stop = start + len(window) * _PASSAGE_BYTES // max(_PASSAGE_BYTES, byte_size(window))
        if stop < len(text):
            for pattern in _BREAKS:
                if breaks := list(pattern.finditer(text, (start + stop) // 2, stop)):
                    stop = breaks[-1].end()
                    break
        if not text[start:stop].isspace():
            yield start, stop
        start = stop


def words(text: str) -> list[int]:
    """The stemmed words as 32-bit hashes, without accents or stop words.

    For a script without spaces, both its characters and their pairs count as words.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    found = terms(text) + _CHARACTER.findall(text)
    kept = [_BASE_FORM.get(word, word) for word in found if word not in _SKIPPED]
    spaced = kept if text.isascii() else list(takewhile(lambda w: not _CHARACTER.match(w), kept))
    with _stemming:
        stems = _stemmer.stemWords(spaced) + kept[len(spaced) :]
    return [zlib.crc32(stem.encode()) for stem in stems]


def traits(text: str) -> tuple[float, ...]:
    """Features of a text that affect its rank for any query, in the order of `TRAITS`."""
    me, you = len(_ME.findall(text)), len(_YOU.findall(text))
    return (
        "?" in text or "？" in text,
        text.rstrip().endswith(("?", "？")),
        (me - you) / (me + you + 1),
        bool(re.search(r"\d", text)),
        math.log1p(len(set(_NAME.findall(text[:_OPENING_CHARS])))),
        bool(TIME_WORD.search(text)),
        bool(_PREFERENCE.search(text[:_OPENING_CHARS])),
    )
