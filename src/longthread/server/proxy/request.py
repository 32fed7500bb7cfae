"""One client's request, and the bodies that are sent upstream for it."""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Raw

from longthread.context import recall
from longthread.context.view import View
from longthread.encoding import to_json
from longthread.messages import Json, Message, SystemMessage
from longthread.thread.budgeting import Preamble
from longthread.wire import dicts
from longthread.wire.cache_marks import take_marks, with_mark
from longthread.wire.format import Format

_read_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_read_items = msgspec.json.Decoder(list[Raw]).decode


class _Named(msgspec.Struct, frozen=True):
    name: str = ""


class _Tool(_Named, frozen=True):
    function: _Named = _Named()


class ClientRequest:
    """Fields that the proxy has no use for stay bytes, and go upstream exactly as they came.

    Args:
        caller: Tells apart the callers, whose conversations are never mixed.

    Raises:
        ValueError: The body is not a request that the proxy understands.
    """

    def __init__(self, body: bytes, format: Format, caller: bytes) -> None:
        assert format.dicts
        self.body, self.format, self._codec, self.caller = body, format, format.dicts, caller
        self._fields: Json = _split(body)
        self.model: str = self._field("model", str) or ""
        limit = self._field("max_completion_tokens", int) or self._field("max_tokens", int)
        self.max_tokens: int | None = limit
        self._marks: list[Json] = []

    @cached_property
    def recall_name(self) -> str | None:
        """A name that none of the client's tools has. With several choices, it is not offered."""
        taken = {t.name or t.function.name for t in msgspec.convert(self._tools, list[_Tool])}
        free = (name for name in recall.NAMES if name not in taken)
        return next(free, None) if self._field("n", int) in (None, 1) else None

    @cached_property
    def preamble(self) -> Preamble:
        field = self._codec.system_field
        system = self._field(field, str | list) if field else None
        return Preamble(
            (SystemMessage(system),) if system else (),
            to_json(self._tools).decode() if self._tools else "",
            to_json(self._tools_with_recall).decode() if self.recall_name else "",
            for_reply=False,  # how the conversation opens and ends is the client's business
        )

    def settings(self) -> bytes:
        """All that a view depends on, besides the messages."""
        system = [message.content for message in self.preamble.system]
        schemas = self.preamble.with_recall or self.preamble.schemas
        return self.caller + to_json(
            [self.format.api, self.model, self.max_tokens, system, schemas]
        )

    def items(self) -> list[bytes]:
        """Each message as JSON that stays the same from one request to the next."""
        field = self.format.request.conversation_field
        raw = bytes(self._fields.get(field, b"[]"))
        if b'"cache_control"' not in raw:
            return list(map(bytes, _read_items(raw)))
        messages = self._field(field, list)
        self._marks = take_marks(messages)
        return list(map(to_json, messages))

    def read(self, item: Any, index: int) -> list[Message]:
        return [message for _, message in dicts.read([item], self._codec.name, index)]

    def with_view(self, view: View, offers_recall: bool, *, may_call: bool) -> bytes:
        messages = self._codec.encode(view.conversation)
        if self._marks and messages:
            messages = with_mark(messages, self._marks[-1])
        fields = self._fields | {self.format.request.conversation_field: messages}
        if offers_recall:
            fields["tools"] = self._tools_with_recall
        if not may_call:
            fields["tool_choice"] = self.format.request.no_calls
        return to_json(fields)

    @cached_property
    def _tools(self) -> list[Json]:
        return self._field("tools", list) or []

    @property
    def _tools_with_recall(self) -> list[Json]:
        return [*self._tools, self.format.request.tool(recall.spec(self.recall_name))]

    def _field(self, name: str, kind: Any) -> Any:
        value = json.loads(bytes(self._fields.get(name, b"null")))
        if value is not None and not isinstance(value, kind):
            raise ValueError(f"{name} has the wrong type")
        return value


def _split(body: bytes) -> Json:
    try:
        return _read_fields(body)
    except msgspec.DecodeError:  # as for half a surrogate pair, which the engine repairs
        return _read_fields(to_json(json.loads(body)))
