"""Reads back, or searches for, what views leave out."""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Iterator
from typing import Any, TypedDict

import msgspec

from longthread.context.budget import Budget
from longthread.context.excerpts.pieces import text_of
from longthread.context.history import History
from longthread.context.shorten import BATCH_SHARE
from longthread.messages import Json, Message, TokenCalculator
from longthread.messages.formats import Format
from longthread.text import terms

NAMES = ("recall", "recall_message")  # the second is for agents with a `recall` of their own
DESCRIPTION = (
    "Get earlier messages of this conversation that were shortened or left out. Give the id that "
    "marks one to read it, or a query to search them all."
)
PARAMETERS: Json = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "query": {"type": "string"},
        "lines": {"type": "string", "description": "A range such as 10-40"},
        "page": {"type": "integer"},
    },
}

_LARGEST_PAGE, _SMALLEST_PAGE, _HEADER_TOKENS = 6_000, 24, 64
_HIT_WIDTH, _HITS_PER_MESSAGE, _MOST_TERMS = 240, 20, 16
# Tells our results from those of an agent's own tool of the same name.
_OWN_ANSWER = re.compile(r"\[Lines that match |\[[\w-]+: |Nothing matches |Error: ").match


class Arguments(TypedDict, total=False):
    id: str | None
    query: str | None
    lines: Any
    page: int | None


def definition(format: Format, name: str = NAMES[0]) -> Json:
    """The tool, as a provider's own SDK takes it."""
    named = {"name": name, "description": DESCRIPTION}
    if format == "anthropic":
        return {**named, "input_schema": PARAMETERS}
    return {"type": "function", "function": {**named, "parameters": PARAMETERS}}


def answer(history: History, budget: Budget, arguments: Json) -> str:
    """The result of a model's call. A mistake is answered in words too."""
    try:
        return recall(history, budget, **checked(arguments))
    except ValueError as error:
        return f"Error: {error}"


def checked(arguments: Json) -> Arguments:
    """A model's arguments, with numbers that came as text converted. Raises ValueError."""
    return msgspec.convert(arguments, Arguments, strict=False)


def recall(
    history: History,
    budget: Budget,
    id: str | None = None,
    query: str | None = None,
    lines: str | int | None = None,
    page: int | None = None,
) -> str:
    """One page of a message, or of the lines that match a query, small enough to arrive whole.

    Raises:
        ValueError: With words that tell a model how to ask again.
    """
    room = min(_LARGEST_PAGE, max(_SMALLEST_PAGE, int(budget.limit * BATCH_SHARE) - _HEADER_TOKENS))
    scope = [_find(history, id)] if id else list(history.messages.values())
    if query and query.strip():
        title, text = f"Lines that match {query[:60]!r}", "\n".join(_search(history, scope, query))
        if not text:
            return f"Nothing matches {query[:60]!r}."
        first_line = None
    elif id:
        all_lines = text_of(scope[0]).split("\n")
        first_line, last_line = _line_range(str(lines or ""), len(all_lines))
        title, text = _describe(history, scope[0]), "\n".join(all_lines[first_line - 1 : last_line])
    else:
        raise ValueError("give an id or a query")
    number = page or 1
    start, end = _page(text, number, room, budget.counter)
    if first_line:
        first = first_line + text.count("\n", 0, start)
        last = first + text.count("\n", start, end - 1)
        title += f", lines {first}-{last} of {len(all_lines)}"
    more = f"; continued on page {number + 1}" if end < len(text) else ""
    return f"[{title}{more}]\n{text[start:end]}"


def _find(history: History, id: str) -> Message:
    message = history.messages.get(id.strip(" []#").lower()) or history.messages.get(id)
    if message is None:
        raise ValueError(f"no message has the id {id[:40]!r}; search with a query instead")
    return message


def _describe(history: History, message: Message) -> str:
    """A message's role and neighbours, so that a reader can walk the conversation."""
    ids = list(history.messages)
    place = ids.index(message.id)
    turn = history.turn_of(message.id)
    called = message.role == "tool" and turn.id in history.messages
    kind = f"result of a call in {turn.id}" if called else message.role
    facts = [f"{message.id}: {kind}"]
    facts += [f"after {before}" for before in ids[max(0, place - 1) : place] if before != turn.id]
    facts += [f"before {after}" for after in ids[place + 1 : place + 2]]
    if message.media:
        facts.append(f"with {len(message.media)} attachments")
    return ", ".join(facts)


def _line_range(wanted: str, count: int) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d*)\s*([-–:,]?)\s*(\d*)\s*", wanted)
    if not match:
        raise ValueError("lines must be a range such as 10-40")
    first = max(1, int(match[1] or 1))
    last = int(match[3] or (first if match[1] and not match[2] else count))
    if first > min(last, count):
        raise ValueError(f"the message has lines 1-{count}")
    return first, last


def _page(text: str, number: int, room: int, counter: TokenCalculator) -> tuple[int, int]:
    """Where a page starts and ends. Pages end with a line, unless one line fills a page."""
    if number < 1:
        raise ValueError("pages start at 1")
    start = end = 0
    for turned in range(number):
        if turned and end >= len(text):
            raise ValueError(f"the last page is {turned}")
        start, width = end, room * 5
        while (tokens := counter.count_tokens(text[start : start + width])) > room and width > 1:
            width = max(1, width * room // tokens * 19 // 20)
        end = min(len(text), start + width)
        if end < len(text):
            end = text.rfind("\n", start + width // 2, end) + 1 or end
    return start, end


def _search(history: History, scope: list[Message], query: str) -> Iterator[str]:
    """Matching lines, best first: by the phrase itself, else its rarer words; then by age."""
    phrase = query.strip().lower()
    needles = list(dict.fromkeys([phrase, *terms(phrase)]))[:_MOST_TERMS]
    texts = [
        (m, text_of(m).lower()) for m in scope if len(scope) == 1 or not _is_recall(history, m)
    ]
    holders = {needle: sum(needle in text for _, text in texts) for needle in needles}
    weights = {n: math.log(1 + len(texts) / count) for n, count in holders.items() if count}
    if phrase in weights:
        weights = {phrase: 1.0}
    best = heapq.nlargest(
        100,
        (
            (score, age, message)
            for age, (message, text) in enumerate(texts)
            if (score := sum(weight for needle, weight in weights.items() if needle in text))
        ),
    )
    limit = _HITS_PER_MESSAGE if len(scope) > 1 else 1_000
    hits = [
        (score, -rank, age, f"{message.id}:{number}: ", line)
        for _, age, message in best
        for rank, (score, number, line) in enumerate(_matches(text_of(message), weights, limit))
    ]
    seen: set[str] = set()
    for *_, place, line in sorted(hits, reverse=True):
        if line not in seen:
            seen.add(line)
            yield place + line


def _matches(text: str, weights: dict[str, float], limit: int) -> list[tuple[float, int, str]]:
    """The best lines of one text: each with its score, its number, and the part that matches."""
    rarest = sorted(weights, key=weights.__getitem__, reverse=True)
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        lowered = line.lower()
        if present := [needle for needle in rarest if needle in lowered]:
            at = lowered.index(present[0])
            after = at + len(present[0])
            whole_word = (
                not lowered[at - 1 : at].isalnum() and not lowered[after : after + 1].isalnum()
            )
            start = max(0, min(at - _HIT_WIDTH // 2, len(line) - _HIT_WIDTH))
            shown = line[start : start + _HIT_WIDTH].strip()
            cut = "…" * (start > 0) + shown + "…" * (start + _HIT_WIDTH < len(line))
            found.append((sum(map(weights.__getitem__, present)) + whole_word / 2, number, cut))
    return heapq.nsmallest(limit, found, key=lambda hit: -hit[0])


def _is_recall(history: History, message: Message) -> bool:
    """Earlier searches and their results would only echo the query."""
    turn = history.turn_of(message.id)
    return bool(turn.call_ids) and all(
        call.name in NAMES and (not result or _OWN_ANSWER(result.content))
        for call, result in turn.steps
    )
