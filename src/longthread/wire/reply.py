"""Builds a reply from a stream of events or from one whole body."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from longthread.encoding import from_json
from longthread.messages.values import AIMessage, AIMessageChunk, ToolCall

T = TypeVar("T")

_PLAIN_ITEMS = ("message", "reasoning", "thinking", "function_call")


class ReplyError(Exception):
    """The server reported a failure inside a successful response."""

    def __init__(self, body: Any) -> None:
        self.body = body


class ReplyBuilder(ABC):
    """
    Attributes:
        finish_reason: In Chat Completions' words; None until the reply is complete.
        starts_in_thinking: The model's text begins inside a `<think>` block.
    """

    finish_reason: str | None = None

    def __init__(self, *, starts_in_thinking: bool = False) -> None:
        self.starts_in_thinking = starts_in_thinking

    @abstractmethod
    def add(self, data: bytes) -> AIMessageChunk | None:
        """Take in an event or a whole body, and return the text and thinking that it adds."""

    def flush(self) -> AIMessageChunk | None:
        """Whatever has been held back."""
        return None

    @abstractmethod
    def build(self, **origin: Any) -> AIMessage: ...


def used_hosted_tools(reply: AIMessage) -> bool:
    """Whether a reply holds anything but text, thinking and calls to the caller's own tools."""
    return bool(reply.media) or any(item["type"] not in _PLAIN_ITEMS for item in reply.items)


def joined_arguments(pieces: list[str]) -> str:
    """A call's arguments from the pieces of a stream, which some servers send more than once."""
    text = "".join(pieces)
    if not ToolCall.parse("", text, "").malformed:
        return text
    if all(map(pieces[-1].startswith, pieces)):  # each piece was all of them so far
        return pieces[-1]
    copies, rest = [], text.strip()
    while rest:
        try:
            value, end = json.JSONDecoder().raw_decode(rest)
        except (ValueError, RecursionError):
            return text
        copies.append((value, rest[:end]))
        rest = rest[end:].lstrip()
    last, written = copies[-1]
    return written if all(value in ({}, last) for value, _ in copies) else text


def decoder(kind: type[T]) -> Callable[[bytes], T]:
    """A function that reads an event or a whole body, and raises ReplyError for anything else."""
    typed = msgspec.json.Decoder(kind)

    def decode(data: bytes) -> T:
        try:
            return typed.decode(data)
        except ValueError:
            text = data.decode(errors="replace").strip()
        try:
            return from_json(b"{}" if text in ("", "[DONE]") else text.encode(), typed)
        except (ValueError, RecursionError):
            message = f"this is no reply of the API; is the URL right? {text}"
            wrong = {"type": "invalid_request_error", "message": message}
            raise ReplyError(text if '"error"' in text else wrong) from None

    return decode
