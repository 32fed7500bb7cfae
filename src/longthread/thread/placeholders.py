"""Results whose hiding was persisted, as a thread's own messages show them."""

from __future__ import annotations

from collections.abc import MutableSequence
from typing import TYPE_CHECKING

from longthread.context.history import History
from longthread.messages import Message

if TYPE_CHECKING:
    from longthread.thread.thread import Thread


def masked(message: Message, history: History) -> Message:
    hiding = history.hidden.get(message.id)
    return hiding.mask(message) if hiding and hiding.persist else message


def original_of(message: Message) -> Message:
    original: Message = message.memo.get("original", message)
    return original


def is_hidden_for_model(message: Message) -> bool:
    """Whether a message is the placeholder of a hidden result."""
    return original_of(message) is not message


def get_original_content(message: Message) -> str:
    """A message's text, or for a placeholder, the text that it hides."""
    return original_of(message).content


def restore_hidden_tool_messages(messages: Thread | MutableSequence[Message]) -> int:
    """Put the originals in place of placeholders, in a thread or a list, and say how many."""
    if not isinstance(messages, MutableSequence):
        return messages.restore_hidden_tool_messages()
    count = sum(map(is_hidden_for_model, messages))
    messages[:] = map(original_of, messages)
    return count
