"""What the wire APIs share: a request is joined from bytes that were each encoded once."""

from __future__ import annotations

import base64
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from operator import is_
from typing import ClassVar

from msgspec import Raw
from msgspec.structs import replace

from longthread.errors import ConfigError
from longthread.messages import AIMessage, Json, Message, ToolMessage, to_json
from longthread.messages.replies import ReplyBuilder
from longthread.models.apis import cache_marks, schemas
from longthread.models.apis.thinking import Thinking
from longthread.models.base import Request, ToolSpec
from longthread.models.providers import Provider
from longthread.models.settings import ModelSettings
from longthread.profiles import profile_of

_NOT_IN_NAMES = re.compile(r"[^\w-]", re.ASCII)  # a model may make up a name that its API refuses


class Api(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    conversation_field: ClassVar[bytes] = b"messages"
    call_id: ClassVar[str] = ".+"  # what the API demands, beside what the provider does

    def __init__(self, provider: Provider, model: str, settings: ModelSettings) -> None:
        self.provider, self.model, self.settings = provider, model, settings
        self.profile = profile_of(provider.name, model)
        self.thinking = Thinking.of(settings.get("reasoning"), self.profile)
        self._check_temperature()
        self._dialect = hash((self.name, provider, model))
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
    def reply_builder(self) -> ReplyBuilder: ...

    @abstractmethod
    def fixed_fields(self) -> Json:
        """What the settings put in every request. None leaves a field out."""

    @abstractmethod
    def fields(self, request: Request) -> Json:
        """What this request has besides its conversation and tools."""

    @abstractmethod
    def tool(self, spec: ToolSpec) -> Json: ...

    @abstractmethod
    def encode_message(self, message: Message) -> bytes: ...

    def conversation(self, messages: Sequence[Message]) -> list[bytes]:
        """An item for each message. A request that continues the last one takes over its items."""
        known, items = self._last
        news = messages[len(known) :]
        if not (news and news[0].role == "assistant" and all(map(is_, known, messages))):
            items, news = [], messages
        items = items + self.encode_stretch(news)
        self._last = list(messages), items
        return items.copy()

    def encode_stretch(self, messages: Sequence[Message]) -> list[bytes]:
        """An item for each message, from the start or from a reply on."""
        dialect = self._dialect
        return [
            wire[1] if (wire := m.memo.get("wire")) and wire[0] == dialect else self._encode_once(m)
            for m in messages
        ]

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
        items[0] = b'%s,"%s":[%s' % (head[:-1], self.conversation_field, items[0])
        items[-1] += b"]}"
        return b",".join(items)

    def is_own(self, reply: AIMessage) -> bool:
        return reply.model in ("", self.model) and reply.api in ("", self.name)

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
        """Gateways drop a temperature that the model does not take; its maker refuses it."""
        is_maker = self.provider.name == self.profile.maker
        allowed = self.thinking.allows(self.profile.temperature)
        if "temperature" in self.settings and is_maker and not allowed:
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
        encoded = self.encode_message(self.adapted(message))
        message.memo["wire"] = self._dialect, encoded
        return encoded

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
        if self.is_own(message):
            return replace(message, tool_calls=calls)
        plain = tuple(replace(call, extra={}) for call in calls)
        text = message.content or ("" if plain else "(No text.)")
        return AIMessage(text, id=message.id, tool_calls=plain)

    def _wire_id(self, id: str) -> str:
        if self._call_id.fullmatch(id):
            return id
        return base64.b32encode(hashlib.blake2b(id.encode(), digest_size=6).digest())[:9].decode()
