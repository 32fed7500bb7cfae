"""Results whose hiding was persisted, as a thread's own messages show them."""

from __future__ import annotations

from collections.abc import Mapping, MutableSequence
from typing import TYPE_CHECKING

from longthread.context.entries import Hidden
from longthread.context.hide_rules import hide_decisions
from longthread.context.history import History
from longthread.messages import Message, ToolMessage
from longthread.thread.options import ThreadOptions

if TYPE_CHECKING:
    from longthread.thread.thread import Thread


def due_to_persist(history: History, options: ThreadOptions) -> list[Hidden]:
    """The results that the rules hide for good, and that no run has logged yet."""
    rules, by_default = options.tool_hide_rules, options.persist_tool_hides
    if not any(rule.persists(by_default) for rule in rules):
        return []
    return [
        d for d in hide_decisions(history, rules, by_default) if isinstance(d, Hidden) and d.persist
    ]


def all_hidings(history: History, options: ThreadOptions) -> Mapping[str, Hidden]:
    due = due_to_persist(history, options)
    return history.hidden | {hiding.id: hiding for hiding in due} if due else history.hidden


def masked(message: Message, hidden: Mapping[str, Hidden]) -> Message:
    hiding = hidden.get(message.id)
    return hiding.mask(message) if hiding and hiding.persist else message


def original_of(message: Message) -> Message:
    return (message.original or message) if isinstance(message, ToolMessage) else message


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
