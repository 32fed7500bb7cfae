"""The words that search compares: stemmed, without accents, and without the commonest."""

from __future__ import annotations

import re
import unicodedata
import zlib
from itertools import takewhile

import Stemmer

from longthread import forks
from longthread.text import CJK, terms

_COMMON = """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing done during each for from had has have having he her here hers
    him his how i if in into is it its just ll m me might more most much my of on or other our out
    over re s she should so some such t than that the their them then there these they this those
    to too up us ve very was we were what when where which while who whom whose why will with would
    you your hello hey hi ok okay thank thanks yeah yes 你好 您好 谢谢 好的
    的 了 是 我 你 他 她 它 们 吗 呢 啊 吧 呀 在 有 和 也 都 就 这 那 个 什 么 哪 谁 啥
"""
# Forms that no stemmer can trace to their first.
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
_SKIPPED = frozenset(_COMMON.split())
_FIRST_FORM = {form: row[0] for row in map(str.split, _IRREGULAR.split(",")) for form in row}
_ACCENT = re.compile("[\u0300-\u036f]")
_CHARACTER = re.compile(f"[{CJK}]")
_stemmer, _stemming = Stemmer.Stemmer("english"), forks.Lock()


def words(text: str) -> list[int]:
    """Each as a 32-bit hash. Where a script has no spaces, both its characters and their pairs."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    found = terms(text) + _CHARACTER.findall(text)
    kept = [_FIRST_FORM.get(word, word) for word in found if word not in _SKIPPED]
    spaced = kept if text.isascii() else list(takewhile(lambda w: not _CHARACTER.match(w), kept))
    with _stemming:
        stems = _stemmer.stemWords(spaced) + kept[len(spaced) :]
    return [zlib.crc32(stem.encode()) for stem in stems]
