"""What messages cost in tokens."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from longthread.encoding import byte_size, to_json
from longthread.messages.caches import MessageCache
from longthread.messages.images.limits import dimensions
from longthread.messages.parts import Json
from longthread.messages.values import AIMessage, Message
from longthread.tokens import DEFAULT_ENCODER, EncoderType, count_tokens
from longthread.validation import checked

# The tokens that frame a message, and a call, in OpenAI's chat template.
MESSAGE_OVERHEAD = 4
_CALL_OVERHEAD = 6
# What OpenAI charges for an image at low detail, and for the smallest one otherwise.
_LOW_DETAIL = 85
_SMALLEST_IMAGE = 255
# Anthropic's rate, which is the highest. Providers scale images down, so the price has a ceiling.
_PIXELS_PER_TOKEN = 750
_LARGEST_IMAGE = 1_600
# A rough guess for documents and audio, whose pages and seconds are not read.
_FILE_BYTES_PER_TOKEN = 30
# A token is about four bytes, which base64 makes five or more, so this errs on the high side.
_ENCRYPTED_CHARS_PER_TOKEN = 4
_LONGEST_ID = 64  # characters; a longer string without spaces is taken for encrypted data


class TokenCalculator:
    """Counts tokens, with the overhead that each message and call has in a request.

    Args:
        encoder: The name of an encoding, or a function from text to its number of tokens.
    """

    @checked()
    def __init__(self, encoder: EncoderType | Callable[[str], int] = DEFAULT_ENCODER) -> None:
        self.encoder = encoder
        name = "function" if callable(encoder) else encoder
        self._sizes: MessageCache[tuple[int, int]] = MessageCache(f"tokens by {name}")
        self.count_tokens: Callable[[str], int] = (
            encoder if callable(encoder) else functools.partial(count_tokens, encoder)
        )

    def count_message(self, message: Message) -> int:
        return (self._sizes.get(message, self.encoder) or self._measure(message))[0]

    def count_thinking(self, message: Message) -> int:
        """The part of a message's count that is thinking."""
        return (self._sizes.get(message, self.encoder) or self._measure(message))[1]

    def _measure(self, message: Message) -> tuple[int, int]:
        visible, thinking = _measure(message, self.count_tokens)
        return self._sizes.put(message, (visible + thinking, thinking), self.encoder)

    def counts(self, messages: Iterable[Message]) -> list[int]:
        return list(map(self.count_message, messages))

    def count(self, messages: Iterable[Message]) -> int:
        return sum(map(self.count_message, messages))


calculator = functools.cache(TokenCalculator)


def upper_bound(message: Message) -> int:
    """The most that any encoding can count, as a token is a byte or more."""
    visible, thinking = _measure(message, byte_size)
    return visible + thinking


def _measure(message: Message, count: Callable[[str], int]) -> tuple[int, int]:
    """The tokens of what can be read in a message, and those of its thinking."""
    tokens = MESSAGE_OVERHEAD + count(message.content)
    if message.name:
        tokens += count(message.name)
    for part in message.media:
        tokens += _media_tokens(part, count)
    if not isinstance(message, AIMessage):
        return tokens, 0
    for call in message.tool_calls:
        tokens += _CALL_OVERHEAD + count(call.name) + count(call.arguments)
    replays = message.tool_calls or message.signed or message.items or message.extra
    return tokens, _thinking(message, tokens, count) if replays else 0


def _thinking(reply: AIMessage, visible: int, count: Callable[[str], int]) -> int:
    """Providers show a summary of the thinking or none of it, and count all that they get back."""
    shown = count(reply.reasoning) if reply.reasoning else 0
    if not (state := reply.provider_state):
        return shown
    if (usage := reply.usage).output_tokens:
        return max(shown, usage.reasoning_tokens or usage.output_tokens - visible)
    return max(shown, _encrypted_chars(state) // _ENCRYPTED_CHARS_PER_TOKEN)


def _encrypted_chars(value: object) -> int:
    """The length of the strings in some data that are neither prose nor ids."""
    if isinstance(value, dict | list | tuple):
        return sum(map(_encrypted_chars, value.values() if isinstance(value, dict) else value))
    is_encrypted = isinstance(value, str) and len(value) > _LONGEST_ID and " " not in value
    return len(str(value)) if is_encrypted else 0


def _media_tokens(part: Json, count: Callable[[str], int]) -> int:
    kind, body = part["type"], part.get("source", part.get(part["type"]))
    source = body if isinstance(body, dict) else {"url": body}
    encoded = str(source.get("data") or source.get("file_data") or source.get("url") or "")
    if kind in ("image_url", "image"):
        return _LOW_DETAIL if source.get("detail") == "low" else _image_tokens(encoded)
    if kind in ("file", "input_audio", "document") and source.get("type") != "text":
        return max(_LARGEST_IMAGE, len(encoded) // _FILE_BYTES_PER_TOKEN)
    return count(to_json(part).decode())


def _image_tokens(encoded: str) -> int:
    size = dimensions(encoded.rpartition(",")[2])
    if size is None:  # a web address, or not an image that can be measured
        return _LARGEST_IMAGE
    return min(_LARGEST_IMAGE, _SMALLEST_IMAGE + size[0] * size[1] // _PIXELS_PER_TOKEN)
