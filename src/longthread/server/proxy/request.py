"""One client's request, and the bodies that are sent upstream for it."""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from longthread.context import recall
from longthread.context.budget import DEFAULT_BUDGET, Budget, input_room
from longthread.messages import Json, SystemMessage, calculator, formats, to_json
from longthread.messages.formats import Format
from longthread.server.proxy.conversation import Conversation, Conversations
from longthread.tokens import context_window, encoder_for

# Clients move these from message to message. Inside a JSON string the quotes would be escaped.
_CACHE_MARK = re.compile(rb',\s*"cache_control"\s*:\s*\{[^{}]*\}|"cache_control"\s*:\s*\{[^{}]*\},')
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

    def __init__(self, body: bytes, format: Format) -> None:
        self.body, self.format = body, format
        self._fields: Json = _split(body)
        self.model = str(self._field("model", str) or "")
        self.max_tokens = self._field("max_completion_tokens", int) or self._field(
            "max_tokens", int
        )
        self._tools = self._field("tools", list) or []
        names = {
            tool.name or tool.function.name for tool in msgspec.convert(self._tools, list[_Tool])
        }
        # With several choices there is no one reply to answer.
        wired = (self._field("n", int) or 1) == 1
        self.recall_name = next(
            (name for name in recall.NAMES if name not in names and wired), None
        )
        self._marks_cache = format == "anthropic" and b'"cache_control"' in body

    @property
    def has_tools(self) -> bool:
        return bool(self._tools)

    def budget(self, wanted: int | None, window: int | None) -> int:
        """`wanted` is the server's own setting, and `window` what the upstream has said."""
        window = window or (None if wanted else context_window("", self.model))
        tokens = wanted or DEFAULT_BUDGET
        return min(tokens, input_room(window, self.max_tokens)) if window else tokens

    def conversation(self, cache: Conversations, caller: bytes, tokens: int) -> Conversation | None:
        """None if the request is to go as it came."""
        encoder, scale = encoder_for(self.model)
        if len(self.body) * scale <= tokens and b"image" not in self.body:
            return None
        system = self._field("system", str | list) if self.format == "anthropic" else None
        lead = (SystemMessage(system, id=_SYSTEM_ID),) if system else ()
        plain = Budget(tokens, calculator(encoder), scale, lead, _schemas(self._tools))
        wired = replace(plain, schemas=_schemas(self._offered()))
        messages = bytes(self._fields.get("messages", b"[]"))
        items = list(
            map(
                bytes,
                _read_items(_CACHE_MARK.sub(b"", messages) if self._marks_cache else messages),
            )
        )
        if not items:
            return None
        settings = [self.format, self.model, tokens, [m.content for m in lead], wired.schemas]
        found = cache.view(
            Conversation(self.format, plain, wired), caller + to_json(settings), items
        )
        return found if found.view else None

    def fitted(self, conversation: Conversation, *, may_call: bool = True) -> bytes:
        assert conversation.view
        messages = (message for message in conversation.view.messages if message.id != _SYSTEM_ID)
        fields = self._fields | {"messages": formats.write(messages, self.format)}
        if self.recall_name:
            fields["tools"] = self._offered()
        if self._marks_cache:  # the client's own marks were on messages that may be gone
            fields.setdefault("cache_control", {"type": "ephemeral"})
        if not may_call:
            fields["tool_choice"] = {"type": "none"} if self.format == "anthropic" else "none"
        return to_json(fields)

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
