"""A turn: one message with the results of its calls. Views keep or leave out whole turns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from longthread.encoding import to_json, well_formed, well_formed_data
from longthread.messages import (
    AIMessage,
    HumanMessage,
    Message,
    TokenCalculator,
    ToolCall,
    ToolMessage,
    calls_of,
    upper_bound,
)
from longthread.messages.caches import drop_all
from longthread.text import is_blank
from longthread.wire.request import ENCODED

M = TypeVar("M", bound=Message)

OPENING = HumanMessage("(Start.)", id="opening")
CONTINUE = HumanMessage("Continue.", id="continue")
_NO_OUTPUT = "(no output)"
_NO_RESULT = "(No result: the call was interrupted or its result was not kept. Outcome unknown.)"


class Turn(Struct, eq=False):
    """It must be cheap to make, since loading a conversation makes one for nearly every message.

    Attributes:
        head: The message. For a result whose call is missing, it is a made-up call.
        call_ids: The calls' ids in a view, where they must be present and unique.
        results: The result of each call, in call order.
        forms: What to show in place of a message, by id; None leaves a result and its call out.
        preface: What goes before the message in a view: a filler, or recalled memories.
        made_up: Whether `head` is such a call.
        digest_parts: The turn as the digest has split it, kept for the next digest.
        results_checked: Whether the results' sizes have been checked since the last one came.
    """

    head: Message
    call_ids: tuple[str, ...] = ()
    results: tuple[ToolMessage | None, ...] = ()
    forms: Mapping[str, Message | None] = MappingProxyType({})
    preface: Message | None = None
    made_up: bool = False
    digest_parts: object = None
    results_checked: bool = True
    _shown: list[Message] | None = None
    _counter: TokenCalculator | None = None
    _bound: int = 0
    _tokens: int = 0

    @classmethod
    def calling(cls, head: Message, call_ids: tuple[str, ...]) -> Turn:
        return cls(head, call_ids, (None,) * len(call_ids))

    @classmethod
    def for_orphan(cls, result: ToolMessage, call_id: str) -> Turn:
        call = ToolCall(result.name or "tool", id=result.tool_call_id)
        head = AIMessage(tool_calls=(call,), id=f"{result.id}-call")
        return cls(head, (call_id,), (None,), made_up=True)

    def _changed(self) -> None:
        self._shown = self._counter = None
        self._bound = self._tokens = 0

    def drop_encodings(self) -> None:
        """Free the encoded copies of a turn that has left the view."""
        if self._shown:
            for message in self._shown:
                ENCODED.drop(message)
            self._changed()

    def drop_caches(self) -> None:
        """Free all that can be worked out again."""
        self.digest_parts = None
        for message in self.messages:
            drop_all(message)

    @property
    def id(self) -> str:
        return self.head.id

    @property
    def messages(self) -> list[Message]:
        """The originals, without anything made up."""
        results: list[Message] = [*filter(None, self.results)]
        return results if self.made_up else [self.head, *results]

    @property
    def calls_and_results(self) -> Iterator[tuple[ToolCall, ToolMessage | None]]:
        return zip(calls_of(self.head), self.results, strict=True)

    def accept(self, result: ToolMessage) -> bool:
        """Take a result, if it answers one of this turn's open calls."""
        for index, (call, earlier) in enumerate(self.calls_and_results):
            if earlier is None and result.tool_call_id == call.id:
                self.results = (*self.results[:index], result, *self.results[index + 1 :])
                self.results_checked, self.digest_parts = False, None
                self._changed()
                return True
        return False

    def form(self, message: Message) -> Message | None:
        return self.forms.get(message.id, message)

    def show(self, id: str, form: Message | None) -> None:
        self.forms = {**self.forms, id: form}
        self._changed()

    @property
    def shown(self) -> list[Message]:
        """The turn as any provider accepts it."""
        if self._shown is None:
            self._shown = self._repair()
        return self._shown

    @property
    def shown_with_open_calls(self) -> list[Message]:
        """The same without made-up results, for a caller that is still going to run the calls."""
        waiting = {id for id, result in zip(self.call_ids, self.results, strict=True) if not result}
        return [
            m for m in self.shown if not (isinstance(m, ToolMessage) and m.tool_call_id in waiting)
        ]

    def is_shown(self) -> bool:
        """Whether `shown` has anything, found without building it if there is text."""
        return not is_blank(self.head.content) or bool(self.shown)

    @property
    def bound(self) -> int:
        if not self._bound:
            self._bound = sum(map(upper_bound, self.shown))
        return self._bound

    def tokens(self, counter: TokenCalculator) -> int:
        if counter is not self._counter:
            self._tokens, self._counter = counter.count(self.shown), counter
        return self._tokens

    def _repair(self) -> list[Message]:
        head = sendable(self.form(self.head) or self.head)
        shown = self._with_results(head) if self.call_ids else [head]
        if len(shown) == 1 and _is_empty(head):
            return []
        return [self.preface, *shown] if self.preface else shown

    def _with_results(self, head: Message) -> list[Message]:
        calls, results = [], []
        for call, id, result in zip(calls_of(head), self.call_ids, self.results, strict=True):
            form = self.form(result) if result else _missing_result(id)
            if isinstance(form, ToolMessage):
                named = call.id == id and call.name
                calls.append(call if named else replace(call, id=id, name=call.name or "tool"))
                form = sendable(form if form.tool_call_id == id else replace(form, tool_call_id=id))
                results.append(form.with_text(_NO_OUTPUT) if _is_empty(form) else form)
        if tuple(calls) != calls_of(head):
            head = replace(head, tool_calls=tuple(calls))
        return [head, *results]


def _missing_result(call_id: str) -> ToolMessage:
    return ToolMessage(_NO_RESULT, call_id, is_error=True, id=f"{call_id}-result")


def is_pinned(turn: Turn) -> bool:
    return turn.head.pinned or any(result and result.pinned for result in turn.results)


def has_verbatim(turn: Turn) -> bool:
    """Whether any of a turn's messages may not be changed."""
    return is_pinned(turn) or turn.head.role == "system"


def is_verbatim(message: Message) -> bool:
    return message.pinned or message.role == "system"


def sendable(message: M) -> M:
    """The message without broken Unicode or blank text; itself, if it has neither."""
    text = "" if is_blank(message.content) else well_formed(message.content)
    if message.content and not text and message.role == "tool" and not message.media:
        # Providers refuse blank text, and "no output" would be untrue.
        return message.with_text(f"(Only white space: {to_json(message.content).decode()})")
    if message.parts:
        parts = tuple(p for p in message.parts if p["type"] != "text" or not is_blank(p["text"]))
        if (parts := well_formed_data(parts)) != message.parts:
            return replace(message, content=text, parts=parts)
    return message if text == message.content else replace(message, content=text)


def _is_empty(message: Message) -> bool:
    return not message.content and not message.parts
