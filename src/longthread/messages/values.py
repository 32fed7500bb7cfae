"""Messages and their parts: immutable values that know no provider."""

from __future__ import annotations

from functools import cached_property
from operator import add
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, Unpack

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict, astuple, force_setattr, replace

from longthread.encoding import loose_json, to_json, well_formed
from longthread.errors import MessageError
from longthread.messages.ids import new_call_id, new_id
from longthread.messages.parts import Json, checked_part
from longthread.text import one_line
from longthread.tokens import list_price

if TYPE_CHECKING:
    from longthread.messages.images.attach import ImageSource
    from longthread.messages.images.options import ImageAttach, ImageOptions

Role = Literal["system", "user", "assistant", "tool"]


class ToolCall(Struct, frozen=True, dict=True, omit_defaults=True, repr_omit_defaults=True):
    """A model's request to run a tool.

    Attributes:
        raw: The arguments as the model wrote them, which may be cut off or malformed.
        extra: Provider fields to send back with the call.
    """

    name: str
    args: Json = {}
    id: str = field(default_factory=new_call_id)
    raw: str | None = None
    extra: Json = {}

    @classmethod
    def parse(cls, name: str, raw: str, id: str, extra: Json | None = None) -> Self:
        return cls(name, _parse_object(raw) or {}, id, raw, extra or {})

    @cached_property
    def malformed(self) -> bool:
        """Whether the model wrote something other than a JSON object."""
        return not self.args and _parse_object(self.raw or "") != {}

    @cached_property
    def arguments(self) -> str:
        """The arguments as valid JSON, as the model wrote them where that was valid."""
        raw = well_formed(self.raw or "")
        if raw and "\\ud" not in raw.lower() and loose_json.is_standard_object(raw):
            return raw
        try:
            return to_json(self.args).decode()
        except TypeError as error:
            raise MessageError(f"the arguments of {self.name} are not JSON: {error}") from None


def _parse_object(raw: str) -> Json | None:
    try:
        return loose_json.load_arguments(raw)
    except ValueError:
        return None


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens, as the provider reported them.

    Attributes:
        input_tokens: The whole prompt, cached tokens included.
        cached_tokens: The part of the prompt that was read from the provider's cache.
        cache_write_tokens: The part of the prompt that was written to it.
        output_tokens: The whole reply, reasoning included.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(*map(add, astuple(self), astuple(other)))


class _Content(Struct, frozen=True):
    content: str = ""  # apart, because msgspec makes a class's fields all keyword-only or none


class Message(_Content, frozen=True, dict=True, kw_only=True, omit_defaults=True):
    """What all messages have. Two messages are equal if they differ only in their ids.

    Attributes:
        content: The text. A list of content parts or None is accepted, and becomes its text.
        id: A short id, by which a view marks what it leaves out.
        pinned: Keep this message verbatim in every view.
        parts: The content parts, if the content was given as a list.
        extra: Fields of the provider's API that Longthread does not know. They are sent.
        metadata: Your own data about the message. It is stored, and never sent.
    """

    role: ClassVar[Role]

    id: str = field(default_factory=new_id)
    name: str | None = None
    pinned: bool = False
    parts: tuple[Json, ...] = ()
    extra: Json = {}
    metadata: Json = {}

    def __post_init__(self) -> None:
        content: object = self.content
        if isinstance(content, str):
            return
        if not isinstance(content, list | tuple | None):
            kind = type(content).__name__
            raise MessageError(f"content must be text, a list of parts or None, not {kind}")
        parts = tuple(checked_part(part, index) for index, part in enumerate(content or ()))
        force_setattr(self, "parts", parts)
        force_setattr(self, "content", "\n".join(p["text"] for p in parts if p["type"] == "text"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._value() == other._value()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.role, self.content))

    def _value(self) -> Json:
        return {**asdict(self), "id": type(self)}

    def __repr__(self) -> str:
        notable = ("name", "tool_calls", "tool_call_id", "is_error", "pinned", "id")
        fields = "".join(f", {name}={v!r}" for name in notable if (v := getattr(self, name, None)))
        return f"{type(self).__name__}({self.content!r}{fields})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(one_line(repr(self), 2_000))  # a notebook stores this beside the HTML

    def _repr_html_(self) -> str:
        from longthread.messages.display import message_html

        return message_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), asdict(self))

    @property
    def media(self) -> tuple[Json, ...]:
        """The parts that are not text: images, audio, files."""
        return self.parts and tuple(part for part in self.parts if part["type"] != "text")

    def with_text(self, text: str, *, keep_media: bool = True) -> Self:
        """The same message, under the same id, with other text."""
        media = self.media if keep_media else ()
        return replace(self, content=text, parts=media and ({"type": "text", "text": text}, *media))


def _rebuild(kind: type[Message], fields: Json) -> Message:
    return kind(**fields)


class SystemMessage(Message, frozen=True, tag="system"):
    """Instructions for the model."""

    role = "system"


class HumanMessage(Message, frozen=True, tag="user"):
    """What the user says."""

    role = "user"

    def attach(
        self,
        source: ImageSource,
        config: ImageAttach | None = None,
        **options: Unpack[ImageOptions],
    ) -> Self:
        """A new message, with an image after what this one holds."""
        from longthread.messages.images.attach import image_part

        text = ({"type": "text", "text": self.content},) if self.content else ()
        parts = (*(self.parts or text), image_part(source, config, options))
        return replace(self, parts=parts, id=new_id())


def ImageMessage(
    source: ImageSource, config: ImageAttach | None = None, **options: Unpack[ImageOptions]
) -> HumanMessage:
    """A user's message that holds only an image. A tool may return one too."""
    return HumanMessage().attach(source, config, **options)


class CompressedMessage(Message, frozen=True, tag="compressed"):
    """What stands for earlier messages: a digest or a summary. It is sent with the user's role."""

    role = "user"


class ToolMessage(Message, frozen=True, tag="tool"):
    """The result of a tool call.

    Attributes:
        structured: The last line of `content` is a value that Longthread itself wrote as JSON, so
            a view may lay it out more compactly.
        original: The result that this placeholder hides. It is not sent, and equality ignores it.
    """

    role = "tool"

    tool_call_id: str = ""
    is_error: bool = False
    structured: bool = False
    original: ToolMessage | None = None

    def _value(self) -> Json:
        return {**super()._value(), "original": None}

    def with_text(self, text: str, *, keep_media: bool = True) -> Self:
        other = super().with_text(text, keep_media=keep_media)
        return replace(other, original=None, structured=False)


ToolResult = ToolMessage


class AIMessage(Message, frozen=True, kw_only=True, tag="assistant"):
    """A model's reply.

    Attributes:
        reasoning: The model's thinking, as far as the provider shows it.
        signed: Thinking blocks that are valid only after the exact prefix they were made with.
        prefix: A fingerprint of that prefix.
        order: How signed blocks ("s"), parts ("p") and calls ("c") were interleaved.
        items: What only its own API takes back, such as encrypted reasoning.
        finish_reason: "stop", "tool_calls", "length", "cancelled", or the provider's own word.
        billed: The price in US dollars, where it is known without looking it up.
        foreign: What another framework's model, if one wrote this reply, needs to be given back.
    """

    role = "assistant"

    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    signed: tuple[Json, ...] = ()
    prefix: int | None = None
    order: str = ""
    items: tuple[Json, ...] = ()
    finish_reason: str | None = None
    usage: Usage = Usage()
    provider: str = ""
    model: str = ""
    api: str = ""
    created: float = 0.0
    billed: float | None = None
    foreign: Json = field(default_factory=dict, name="langchain")  # its name in stored logs

    def __post_init__(self) -> None:
        if type(self.content) is not str:
            super().__post_init__()
        if (calls := self.tool_calls) != ():
            force_setattr(self, "tool_calls", tuple(map(_call, calls or ())))

    @property
    def refused(self) -> bool:
        return self.finish_reason in ("refusal", "content_filter")

    @property
    def provider_state(self) -> tuple[Json, ...]:
        """What goes back to the model besides text and calls. Hidden thinking is in here."""
        extras = (self.extra, *(call.extra for call in self.tool_calls))
        return (*self.signed, *self.items, *filter(None, extras))

    @cached_property
    def unsigned(self) -> AIMessage:
        """The reply without its signed thinking, for where its prefix has changed."""
        return replace(self, signed=(), reasoning="")

    @cached_property
    def cost(self) -> float | None:
        """US dollars, as billed or else at list price; None if the model's price is unknown."""
        if self.billed is not None or not self.usage.total_tokens:
            return self.billed
        return list_price(
            self.provider,
            self.model,
            self.created,
            input_tokens=self.usage.input_tokens,
            output_tokens=self.usage.output_tokens,
            cache_read_tokens=self.usage.cached_tokens,
            cache_write_tokens=self.usage.cache_write_tokens,
        )


if TYPE_CHECKING:
    AnyMessage = Message
else:  # msgspec decodes by tag, so it needs each kind listed
    AnyMessage = SystemMessage | HumanMessage | CompressedMessage | ToolMessage | AIMessage


def _call(call: ToolCall | Json) -> ToolCall:
    try:
        return call if isinstance(call, ToolCall) else msgspec.convert(call, ToolCall)
    except msgspec.ValidationError as error:
        raise MessageError(f"tool_calls needs ToolCall(name, args, id) values: {error}") from None


class AIMessageChunk(Struct, frozen=True):
    """A piece of a reply as it streams: some text, some thinking, or one complete call."""

    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()


def calls_of(message: Message) -> tuple[ToolCall, ...]:
    return message.tool_calls if isinstance(message, AIMessage) else ()


def extract_thinking(message: Message | AIMessageChunk) -> str:
    """The thinking in a message or chunk."""
    return message.reasoning if isinstance(message, AIMessage | AIMessageChunk) else ""


def extract_assistant_text(message: Message | AIMessageChunk) -> str:
    """The model's own words in a message or chunk; empty for anyone else's message."""
    return message.content if isinstance(message, AIMessage | AIMessageChunk) else ""
