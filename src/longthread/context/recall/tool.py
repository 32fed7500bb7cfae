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
from longthread.context.recall.references import lines_after, messages_named, span_named
from longthread.context.recall.search import search
from longthread.messages import Json, Message, TokenCalculator, ToolCall, ToolMessage, ToolSpec
from longthread.messages.caches import MessageCache

# The second name is for agents that have a `recall` of their own.
NAMES = ("recall", "recall_message")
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

# A page takes this share of the budget, so that two pages and their calls fit with ease.
_PAGE_SHARE = 1 / 5
# Under a large budget it is smaller, since a model that wants more can ask for the next page.
_MAX_PAGE_TOKENS = 6_000
# However tight the budget is, a page holds enough for the reader to make progress.
_MIN_PAGE_TOKENS = 24
# This much of a page's share goes to its header.
_HEADER_TOKENS = 64
# Beside a page's text, a view needs this much for its header, its call and the smallest digest.
_TURN_TOKENS = 160
# The first guess at a page's length is generous, since it is only ever corrected downwards.
_CHARS_PER_TOKEN = 5
# Each correction aims a little lower, so that few are needed.
_CORRECTION_PERCENT = 95
# A header repeats only the start of a long query.
_QUERY_CHARS = 60

# This tells our results from those of an agent's own tool of the same name.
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
        title, text = f"Lines that match {query[:_QUERY_CHARS]!r}", "\n".join(search(scope, query))
        if not text:
            return f"Nothing matches {query[:_QUERY_CHARS]!r}."
    elif not id:
        raise ValueError("give an id or a query")
    elif len(scope) > 1:
        if lines:
            raise ValueError("lines go with one id, not with several")
        title = f"{scope[0].id} to {scope[-1].id}: {len(scope)} messages"
        text = "\n".join(map(_with_header, scope))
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


def _with_header(message: Message) -> str:
    """One of several messages. Its count of lines says where it ends, whatever those lines say."""
    text = text_of(message)
    count = text.count("\n") + 1
    attached = f", with {len(message.media)} attachments" if message.media else ""
    return f"[{message.id}: {message.role}{attached}, lines 1-{count}]\n{text}"


def _describe(history: History, message: Message) -> str:
    """A message's role and neighbours, so that a reader can walk the conversation."""
    ids = list(history.messages)
    index = ids.index(message.id)
    turn = history.turn_of(message.id)
    called = message.role == "tool" and not turn.made_up
    kind = f"result of a call in {turn.id}" if called else message.role
    facts = [f"{message.id}: {kind}"]
    facts += [f"after {before}" for before in ids[max(0, index - 1) : index] if before != turn.id]
    facts += [f"before {after}" for after in ids[index + 1 : index + 2]]
    if message.media:
        facts.append(f"with {len(message.media)} attachments")
    return ", ".join(facts)


def _page_tokens(history: History, budget: Budget) -> int:
    """A size at which a page fits beside what every view must hold.

    Another process must find the same pages. So the size does not follow the scale, which moves
    with each reply, and it makes room for pinned messages only by halving.
    """
    size = min(_MAX_PAGE_TOKENS, int(budget.tokens * _PAGE_SHARE) - _HEADER_TOKENS)
    pins = Pins().required(history, newest=False)
    free = budget.room - _TURN_TOKENS - sum(budget.counter.count(turn.messages) for turn in pins)
    # With less room than the smallest page, the pinned messages have to give way anyway.
    while size > free >= _MIN_PAGE_TOKENS:
        size //= 2
    return max(_MIN_PAGE_TOKENS, size)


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
    width = room * _CHARS_PER_TOKEN
    while (tokens := counter.count_tokens(text[start : start + width])) > room and width > 1:
        width = max(1, width * room // tokens * _CORRECTION_PERCENT // 100)
    if (end := start + width) >= len(text):
        return len(text)
    return text.rfind("\n", start + width // 2, end) + 1 or end


def _is_recall(history: History, message: Message) -> bool:
    """Earlier searches and their results would only echo the query."""
    turn = history.turn_of(message.id)
    return bool(turn.call_ids) and all(
        is_page(call, result) if result else call.name in NAMES
        for call, result in turn.calls_and_results
    )
