"""What messages cost in tokens."""

from __future__ import annotations

import base64
import functools
import io
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from longthread.errors import ConfigError
from longthread.messages.values import AIMessage, Json, Message, to_json
from longthread.text import byte_size
from longthread.tokens import DEFAULT_ENCODER, EncoderType, count_tokens

MESSAGE_OVERHEAD = 4
_CALL_OVERHEAD = 6
# Providers scale images down, so an image's price has a ceiling; a pixel costs 1/750 at most.
_LOW_DETAIL, _SMALLEST_IMAGE, _LARGEST_IMAGE, _PIXELS_PER_TOKEN = 85, 255, 1_600, 750
_FILE_BYTES_PER_TOKEN = 30
_IMAGE_HEADER_CHARS = 2**18


class TokenCalculator:
    """Counts tokens, with the overhead that each message and call has in a request.

    Args:
        encoder: The name of an encoding, or a function from text to its number of tokens.
    """

    def __init__(self, encoder: EncoderType | Callable[[str], int] = DEFAULT_ENCODER) -> None:
        self.encoder = encoder
        self.count_tokens: Callable[[str], int]
        if callable(encoder):
            self.count_tokens = encoder
        elif encoder in get_args(EncoderType):
            self.count_tokens = functools.partial(count_tokens, encoder)
        else:
            known = ", ".join(get_args(EncoderType))
            raise ConfigError(f"unknown encoder {encoder!r}; choose from {known}")

    def count_message(self, message: Message) -> int:
        tokens: int | None = message.memo.get(self.encoder)
        if tokens is None:
            tokens = message.memo[self.encoder] = _measure(message, self.count_tokens)
        return tokens

    def counts(self, messages: Iterable[Message]) -> list[int]:
        return list(map(self.count_message, messages))

    def count(self, messages: Iterable[Message]) -> int:
        return sum(map(self.count_message, messages))


calculator = functools.cache(TokenCalculator)


def upper_bound(message: Message) -> int:
    """The most that any encoding can count, as a token is a byte or more."""
    return _measure(message, byte_size)


def _measure(message: Message, count: Callable[[str], int]) -> int:
    tokens = MESSAGE_OVERHEAD + count(message.content)
    if message.name:
        tokens += count(message.name)
    if isinstance(message, AIMessage) and (message.tool_calls or message.signed):
        tokens += _CALL_OVERHEAD * len(message.tool_calls) + sum(map(count, _replayed(message)))
    for part in message.media:
        tokens += _media_tokens(part, count)
    return tokens


def _replayed(reply: AIMessage) -> Iterator[str]:
    for call in reply.tool_calls:
        yield call.name
        yield call.arguments
    if reply.reasoning:
        yield reply.reasoning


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
    import imagesize

    start = encoded.find(",", 0, 100) + 1
    try:
        header = base64.b64decode(encoded[start : start + _IMAGE_HEADER_CHARS], validate=True)
        width, height = imagesize.get(io.BytesIO(header))
    except ValueError:  # a web address, or not an image that can be measured
        return _LARGEST_IMAGE
    if min(width, height) <= 0:
        return _LARGEST_IMAGE
    return min(_LARGEST_IMAGE, _SMALLEST_IMAGE + int(width * height) // _PIXELS_PER_TOKEN)
