"""One client's request, and the bodies that are sent upstream for it."""

from __future__ import annotations

import json
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from longthread.context import recall
from longthread.context.budget import Budget
from longthread.messages import Json, SystemMessage, calculator, formats, to_json
from longthread.messages.formats import Format
from longthread.profiles import profile_of
from longthread.server.proxy.conversation import Conversation, Conversations
from longthread.server.proxy.marks import take_marks, with_mark

_SYSTEM_ID = "system"
_read_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_read_items = msgspec.json.Decoder(list[Raw]).decode


class _Named(msgspec.Struct, frozen=True):
    name: str = ""


class _Tool(_Named, frozen=True):
    function: _Named = _Named()


class ClientRequest:
    """Fields that the proxy has no use for stay bytes, and go upstream exactly as they came.

    Raises:
        ValueError: The body is not a request that the proxy understands.
    """

    def __init__(self, body: bytes, format: Format, caller: bytes) -> None:
        self.body, self.format, self.caller = body, format, caller
        self._fields: Json = _split(body)
        self.model: str = self._field("model", str) or ""
        limit = self._field("max_completion_tokens", int) or self._field("max_tokens", int)
        self.max_tokens: int | None = limit
        self._tools: list[Json] = self._field("tools", list) or []
        taken = {t.name or t.function.name for t in msgspec.convert(self._tools, list[_Tool])}
        free = (name for name in recall.NAMES if name not in taken)
        # With several choices there is no one reply to answer.
        self.recall_name = next(free, None) if self._field("n", int) in (None, 1) else None
        self._marks: list[Json] = []

    @property
    def has_tools(self) -> bool:
        return bool(self._tools)

    def conversation(self, cache: Conversations, tokens: int) -> Conversation | None:
        """None if the request is to go as it came."""
        profile = profile_of("", self.model)
        if len(self.body) * profile.scale <= tokens and b"image" not in self.body:
            return None
        system = self._field("system", str | list) if self.format == "anthropic" else None
        lead = (SystemMessage(system, id=_SYSTEM_ID),) if system else ()
        counter = calculator(profile.encoder)
        plain = Budget(tokens, counter, profile.scale, lead, _schemas(self._tools), profile=profile)
        wired = replace(plain, schemas=_schemas(self._offered()))
        if not (items := self._items()):
            return None
        settings = [self.format, self.model, tokens, [m.content for m in lead], wired.schemas]
        scope = self.caller + to_json(settings)
        found = cache.view(Conversation(self.format, plain, wired), scope, items)
        return found if found.view else None

    def fitted(self, conversation: Conversation, *, may_call: bool = True) -> bytes:
        assert conversation.view
        shown = (message for message in conversation.view.messages if message.id != _SYSTEM_ID)
        messages = formats.to_dicts(shown, self.format)
        if self._marks and messages:
            messages = with_mark(messages, self._marks[-1])
        fields = self._fields | {"messages": messages}
        if self.recall_name:
            fields["tools"] = self._offered()
        if not may_call:
            fields["tool_choice"] = {"type": "none"} if self.format == "anthropic" else "none"
        return to_json(fields)

    def _items(self) -> list[bytes]:
        """Each message as JSON that stays the same from one request to the next."""
        raw = bytes(self._fields.get("messages", b"[]"))
        if b'"cache_control"' not in raw:
            return list(map(bytes, _read_items(raw)))
        messages = self._field("messages", list)
        self._marks = take_marks(messages)
        return list(map(to_json, messages))

    def _offered(self) -> list[Json]:
        own = [recall.definition(self.format, self.recall_name)] if self.recall_name else []
        return [*self._tools, *own]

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


def _schemas(tools: list[Json]) -> str:
    return to_json(tools).decode() if tools else ""
