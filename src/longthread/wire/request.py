"""Turns requests into bytes. Each message is encoded once, and a request is joined from those."""

from __future__ import annotations

import base64
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from operator import is_
from typing import ClassVar, TypedDict

from msgspec import Raw
from msgspec.structs import replace

from longthread.encoding import to_json
from longthread.errors import ConfigError
from longthread.messages import AIMessage, Json, Message, Request, ToolMessage, ToolSpec
from longthread.messages.caches import MessageCache
from longthread.profiles import profile_of
from longthread.validation import PositiveInt
from longthread.wire import cache_marks, schemas
from longthread.wire.provider import Provider
from longthread.wire.thinking import Thinking

_NOT_IN_NAMES = re.compile(r"[^\w-]", re.ASCII)  # a model may make up a name that its API refuses

# Each message as JSON, under the API, provider and model that it was encoded for.
ENCODED: MessageCache[bytes] = MessageCache("encoding")


class RequestSettings(TypedDict, total=False):
    """
    Attributes:
        reasoning: True or False, an effort such as "high", or the provider's own object.
        max_tokens: The most that a reply may hold; the budget leaves room for it.
        context_window: The model's window, where it is not listed or your server's is smaller.
        extra_body: More fields for each request.
    """

    reasoning: bool | str | Json
    temperature: float | None
    max_tokens: PositiveInt
    context_window: PositiveInt
    extra_body: Json


class RequestEncoder(ABC):
    """Writes one model's requests. A subclass supplies what is particular to its API."""

    conversation_field: ClassVar[str] = "messages"
    no_calls: ClassVar[object] = "none"  # the `tool_choice` that forbids calls
    call_id: ClassVar[str] = ".+"  # what the API demands, beside what the provider does

    def __init__(self, api: str, provider: Provider, model: str, settings: RequestSettings) -> None:
        self.api, self.provider, self.model, self.settings = api, provider, model, settings
        self.profile = profile_of(provider.name, model)
        self.thinking = Thinking.of(settings.get("reasoning"), self.profile)
        self._check_temperature()
        self._encoding_key = hash((self.api, provider, model))
        self._call_id = re.compile(f"(?={self.call_id}$){provider.call_id}", re.ASCII)
        self._tools: tuple[Sequence[ToolSpec], Raw] = (), Raw(b"[]")
        self._last: tuple[list[Message], list[bytes]] = [], []
        self._fixed = {"model": model, **self.fixed_fields()}

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def request_headers(self, request: Request) -> dict[str, str]:
        name = self.provider.cache_key_header
        return {name: request.cache_key} if name and request.cache_key else {}

    @property
    def takes_tools(self) -> bool:
        """Whether tools can be offered without any change to how the model thinks."""
        return True

    @property
    def sets_cache_marks(self) -> bool:
        return False

    @abstractmethod
    def fixed_fields(self) -> Json:
        """What the settings put in every request. None leaves a field out."""

    @abstractmethod
    def fields(self, request: Request) -> Json:
        """What this request has besides its conversation and tools."""

    @staticmethod
    @abstractmethod
    def tool(spec: ToolSpec) -> Json: ...

    @abstractmethod
    def encode_message(self, message: Message) -> bytes: ...

    def conversation(self, messages: Sequence[Message]) -> list[bytes]:
        """An item for each message. A request that continues the last one takes over its items."""
        known, items = self._last
        news = messages[len(known) :]
        if not (news and news[0].role == "assistant" and all(map(is_, known, messages))):
            items, news = [], messages
        items = items + self.encode_messages(news)
        self._last = list(messages), items
        return items.copy()

    def encode_messages(self, messages: Sequence[Message]) -> list[bytes]:
        """An item for each message, from the start or from a reply on."""
        cached, key = ENCODED.get, self._encoding_key
        return [cached(message, key) or self._encode_once(message) for message in messages]

    def encode(self, request: Request) -> bytes:
        # Self-hosted servers may ignore `tool_choice`, and there a lost cache costs no money.
        if not request.allow_calls and self.provider.self_hosted:
            request = replace(request, tools=())
        fields = self._fixed | self.fields(request)
        if self.provider.cache_key_field:
            fields[self.provider.cache_key_field] = request.cache_key or None
        fields |= self.settings.get("extra_body", {})
        if request.tools:
            own = fields.get("tools")  # the provider's built-in ones, from `extra_body`
            fields["tools"] = (
                [*map(self._tool, request.tools), *own]
                if own
                else self._encode_tools(request.tools)
            )
        head = to_json({name: value for name, value in fields.items() if value is not None})
        items = self.conversation(request.messages)
        items[0] = b'%s,"%s":[%s' % (head[:-1], self.conversation_field.encode(), items[0])
        items[-1] += b"]}"
        return b",".join(items)

    def is_from_this_model(self, reply: AIMessage) -> bool:
        return reply.model in ("", self.model) and reply.api in ("", self.api)

    @property
    def effort(self) -> str | None:
        """The effort to send, for an API that has no other way to switch thinking on."""
        return self.thinking.effort or self.profile.nearest_effort(self.provider.default_effort)

    def tool_choice(self, request: Request) -> str | None:
        """The choice in OpenAI's words; None leaves it to the model."""
        if request.tools and not request.allow_calls:
            return "none"
        can_force = self.thinking.allows(self.profile.forced_calls)
        return "required" if request.tools and request.require_call and can_force else None

    def _check_temperature(self) -> None:
        """Gateways drop a temperature that the model does not take; its vendor refuses it."""
        is_vendor = self.provider.name == self.profile.vendor
        allowed = self.thinking.allows(self.profile.temperature)
        if "temperature" in self.settings and is_vendor and not allowed:
            when = "" if self.profile.temperature == "never" else " while it thinks"
            raise ConfigError(f"{self.model} takes no temperature{when}")

    def _tool(self, spec: ToolSpec) -> Json:
        adapt = schemas.as_openapi if self.profile.openapi_schemas else schemas.as_object
        return self.tool(replace(spec, parameters=adapt(spec.parameters)))

    def _encode_tools(self, tools: Sequence[ToolSpec]) -> Raw:
        known, encoded = self._tools
        if known is not tools:
            encoded = Raw(to_json(list(map(self._tool, tools))))
            self._tools = tools, encoded
        return encoded

    def _encode_once(self, message: Message) -> bytes:
        return ENCODED.put(message, self.encode_message(self.adapted(message)), self._encoding_key)

    def adapted(self, message: Message) -> Message:
        """With ids and names that the provider takes, and opaque fields only for their model."""
        if message.parts and self.sets_cache_marks:
            message = replace(message, parts=cache_marks.unmarked(message.parts))
        if isinstance(message, ToolMessage):
            return replace(message, tool_call_id=self._wire_id(message.tool_call_id), name=None)
        if not isinstance(message, AIMessage) or not (message.tool_calls or message.model):
            return message
        calls = tuple(
            replace(call, id=self._wire_id(call.id), name=_NOT_IN_NAMES.sub("_", call.name)[:64])
            for call in message.tool_calls
        )
        if self.is_from_this_model(message):
            return replace(message, tool_calls=calls)
        plain = tuple(replace(call, extra={}) for call in calls)
        text = message.content or ("" if plain else "(No text.)")
        return AIMessage(text, id=message.id, tool_calls=plain)

    def _wire_id(self, id: str) -> str:
        if self._call_id.fullmatch(id):
            return id
        return base64.b32encode(hashlib.blake2b(id.encode(), digest_size=6).digest())[:9].decode()
