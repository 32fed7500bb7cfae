"""The `recall` tool: its definition, and its answers a page at a time."""

from __future__ import annotations

import re
from typing import Any, TypedDict

import msgspec

from longthread.context.budget import Budget
from longthread.context.excerpts.gaps import Lines, Span
from longthread.context.excerpts.pieces import text_of
from longthread.context.history import History
from longthread.context.pins import Pins
from longthread.context.recall.places import lines_after, messages_named, span_named
from longthread.context.recall.search import search
from longthread.messages import Json, Message, TokenCalculator, ToolCall, ToolMessage, ToolSpec
from longthread.messages.caches import MessageCache

NAMES = ("recall", "recall_message")  # the second is for agents with a `recall` of their own
DESCRIPTION = (
    "Get earlier messages of this conversation that were shortened or left out. Give an id or a "
    "range of ids to read them, or a query to search them all."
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

_LARGEST_PAGE = 6_000  # tokens; a model that wants more can turn the page
_SMALLEST_PAGE = 24
_PAGE_SHARE = 1 / 5  # of the budget, so that two pages and their calls fit with ease
_HEADER_TOKENS = 64
_TURN_TOKENS = 160  # beside a page's text: its header, its call, and the least of a digest
# Tells our results from those of an agent's own tool of the same name.
_OWN_ANSWER = re.compile(
    r"\[Lines that match |\[[^\s:]+(?: to [^\s:]+)?: |Nothing matches |Error: "
).match
_PAGE_EDGES: MessageCache[list[int]] = MessageCache("page edges")


class Arguments(TypedDict, total=False):
    id: str | None
    query: str | None
    lines: Any
    page: int | None


def spec(name: str | None = None) -> ToolSpec:
    return ToolSpec(name or NAMES[0], DESCRIPTION, PARAMETERS)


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
    """One page of some messages as they were said, or of the lines that match a query.

    Raises:
        ValueError: With words that tell a model how to ask again.
    """
    scope = messages_named(history, id) if id else list(history.messages.values())
    number, room = page or 1, _page_tokens(history, budget)
    if query and query.strip():
        scope = [m for m in scope if len(scope) == 1 or not _is_recall(history, m)]
        title, text = f"Lines that match {query[:60]!r}", "\n".join(search(scope, query))
        if not text:
            return f"Nothing matches {query[:60]!r}."
    elif not id:
        raise ValueError("give an id or a query")
    elif len(scope) > 1:
        if lines:
            raise ValueError("lines go with one id, not with several")
        title = f"{scope[0].id} to {scope[-1].id}: {len(scope)} messages"
        text = "\n".join(map(_headed, scope))
    else:
        wanted = str(lines or "") or ("" if id == scope[0].id else lines_after(id))
        return _read(history, scope[0], wanted, number, room, budget.counter)
    start, end = _page(text, number, room, budget.counter, scope[0])
    return f"[{title}{_more(number, end < len(text))}]\n{text[start:end]}"


def is_page(call: ToolCall, result: ToolMessage) -> bool:
    """Whether this is an answer of ours, which has been cut to size and must arrive as it is."""
    return call.name in NAMES and _OWN_ANSWER(result.content) is not None


def _read(
    history: History, message: Message, lines: str, page: int, room: int, counter: TokenCalculator
) -> str:
    text = text_of(message)
    first, last = span_named(text, lines)
    start, end = (first + at for at in _page(text[first:last], page, room, counter, message))
    shown = Lines(text).name(start, end - (end < last and text[end - 1] == "\n"))
    count = text.count("\n") + 1
    title = f"{_describe(history, message)}, lines {shown} of {count}"
    return f"[{title}{_more(page, end < last)}]\n{text[start:end]}"


def _more(page: int, is_continued: bool) -> str:
    return f"; continued on page {page + 1}" if is_continued else ""


def _headed(message: Message) -> str:
    """One of several messages. Its count of lines says where it ends, whatever those lines say."""
    text = text_of(message)
    count = text.count("\n") + 1
    attached = f", with {len(message.media)} attachments" if message.media else ""
    return f"[{message.id}: {message.role}{attached}, lines 1-{count}]\n{text}"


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


def _page_tokens(history: History, budget: Budget) -> int:
    """A size at which a page fits beside what every view must hold.

    Another process must find the same pages. So the size does not follow the scale, which moves
    with each reply, and it yields to the pins only by halves.
    """
    size = min(_LARGEST_PAGE, int(budget.tokens * _PAGE_SHARE) - _HEADER_TOKENS)
    pins = Pins().required(history, newest=False)
    free = budget.room - _TURN_TOKENS - sum(budget.counter.count(turn.messages) for turn in pins)
    while size > free >= _SMALLEST_PAGE:  # with less than that, the pins have to give way anyway
        size //= 2
    return max(_SMALLEST_PAGE, size)


def _page(text: str, number: int, room: int, counter: TokenCalculator, owner: Message) -> Span:
    """Where a page starts and ends.

    The `owner` remembers where earlier pages ended. So they are not counted again, and the next
    one goes on from there even if the budget has changed.
    """
    if number < 1:
        raise ValueError("pages start at 1")
    edges = (_PAGE_EDGES.get(owner, hash(text)) or [0])[:number]
    while len(edges) <= number:
        if len(edges) > 1 and edges[-1] >= len(text):
            raise ValueError(f"the last page is {len(edges) - 1}")
        edges.append(_page_end(text, edges[-1], room, counter))
    _PAGE_EDGES.put(owner, edges, hash(text))
    return edges[-2], edges[-1]


def _page_end(text: str, start: int, room: int, counter: TokenCalculator) -> int:
    """A page ends with a line, unless one line fills it."""
    width = room * 5
    while (tokens := counter.count_tokens(text[start : start + width])) > room and width > 1:
        width = max(1, width * room // tokens * 19 // 20)
    if (end := start + width) >= len(text):
        return len(text)
    return text.rfind("\n", start + width // 2, end) + 1 or end


def _is_recall(history: History, message: Message) -> bool:
    """Earlier searches and their results would only echo the query."""
    turn = history.turn_of(message.id)
    return bool(turn.call_ids) and all(
        is_page(call, result) if result else call.name in NAMES for call, result in turn.steps
    )
