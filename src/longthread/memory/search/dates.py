"""Finds the period that a query names, in English, Chinese or ISO form."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

_MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_YEAR}-(?P<month>\d\d)(?:-{_DAY})?",
        rf"(?:{_YEAR}年)?(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?",
        rf"\b{_DAY} (?:of )?(?P<month>{_MONTH})\b(?:,? ?{_YEAR})?",
        rf"\b(?P<month>{_MONTH}) {_DAY}(?:,? ?{_YEAR})?",
        rf"\b(?P<month>{_MONTH}),? {_YEAR}",
        rf"\b(?:in|of|during|last|early|late|mid)[ -](?P<month>{_MONTH})\b",
        rf"(?:\b(?:in|of|during) |(?=\d{{4}}年)){_YEAR}(?!\d)",
    )
]
# Each is (how many days ago it starts, how many days it lasts), whatever today's weekday or date.
_RELATIVE = {
    r"\byesterday\b|\blast night\b|昨[天晚]": (1, 1),
    r"\blast week\b|上周|上个?星期": (13, 11),
    r"\blast month\b|上个月": (50, 40),
}
_DAY_SECONDS = 86_400
_FADE_DAYS_BEFORE = 1  # People seldom talk about an event long before it.
_FADE_DAYS_AFTER = 7  # They go on talking about it for days afterwards.
_MAX_EXPONENT = 50  # Nearness is as good as zero here, and `exp` must not underflow.

TIME_WORD = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|last|next|recently|since|weekend|weeks?|months?"
    rf"|years?|(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?-i:{_MONTH})|{_YEAR})\b"
    r"|[昨今明前去][天年晚]|[上下]个?[周月]|星期|\d[年月]",
    re.IGNORECASE,
)
ASKS_WHEN = re.compile(
    r"\b(?:when|how long|(?:what|which) (?:year|month|day|date))\b|什么时候|哪[天年]|多久",
    re.IGNORECASE,
)


def nearness(query: str, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each time, 1 within the period that the query names, and fading to 0 around it."""
    near = np.zeros(len(times))
    for start, days in _periods(query, times):
        since = (times - start) / _DAY_SECONDS
        distance = np.maximum(-since / _FADE_DAYS_BEFORE, (since - days) / _FADE_DAYS_AFTER)
        near = np.maximum(near, np.exp(-distance.clip(0, _MAX_EXPONENT)))
    return near


def _periods(query: str, times: NDArray[np.float64]) -> Iterable[tuple[float, int]]:
    """Each period's local start time and length in days. A date with no year is in every year."""
    if found := next(filter(None, (form.search(query) for form in _FORMS)), None):
        year, month, day = map(found.groupdict().get, ("year", "month", "day"))
        first, last = (datetime.fromtimestamp(at).year for at in (times.min(), times.max()))
        for each in [int(year)] if year else range(first, last + 1):
            with contextlib.suppress(ValueError):  # There is no such date.
                start = datetime(each, _month_number(month or "1"), int(day or 1))
                yield start.timestamp(), 1 if day else 31 if month else 365
        return
    today = datetime.now().replace(hour=0, minute=0, second=0)
    for pattern, (ago, days) in _RELATIVE.items():
        if re.search(pattern, query, re.IGNORECASE):
            yield (today - timedelta(ago)).timestamp(), days


def _month_number(month: str) -> int:
    return int(month) if month.isdigit() else _MONTH.split("|").index(month.title()) + 1
