"""Values that are worked out from a message once, and kept for as long as it lives."""

from __future__ import annotations

from typing import Generic, TypeVar

from longthread.messages.values import Message

T = TypeVar("T")


class MessageCache(Generic[T]):
    """Holds one value for each message. Copies and pickles of a message start without any.

    A value that depends on more than the message is stored under a key, such as the tokenizer
    that counted it. Only the value for the newest key is kept.
    """

    def __init__(self, name: str) -> None:
        self._name = f"cached {name}"  # with a space, it cannot hide an attribute

    def get(self, message: Message, key: object = None) -> T | None:
        kept: tuple[object, T] | None = message.__dict__.get(self._name)
        return kept[1] if kept and kept[0] == key else None

    def put(self, message: Message, value: T, key: object = None) -> T:
        message.__dict__[self._name] = key, value
        return value

    def drop(self, message: Message) -> None:
        message.__dict__.pop(self._name, None)


def drop_all(message: Message) -> None:
    message.__dict__.clear()  # a message's fields are not in here
