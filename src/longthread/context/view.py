"""What a model is sent."""

from __future__ import annotations

import zlib

from msgspec import Struct

from longthread.context.budget import Budget
from longthread.context.tally import Tally
from longthread.context.turn import CONTINUE, OPENING, sendable
from longthread.encoding import to_json
from longthread.messages import AIMessage, Message, calls_of
from longthread.messages.caches import MessageCache

_CHECKSUMS: MessageCache[bytes] = MessageCache("checksum")


class View(Struct, frozen=True):
    """A valid request that fits `budget`.

    Attributes:
        bound: A size that the request cannot exceed, found without a tokenizer.
        counted: The size that it was fitted by; None if the bound was enough.
        thinking: The part of `counted` that is the model's thinking.
        changes_images: Whether any image was scaled down or left out for the model's sake.
    """

    messages: list[Message]
    budget: Budget
    bound: int
    counted: int | None
    thinking: int = 0
    changes_images: bool = False

    @property
    def conversation(self) -> list[Message]:
        """The messages after the budget's system messages."""
        return self.messages[len(_system_of(self.budget)) :]

    @property
    def tokens(self) -> int:
        return self.budget.schema_tokens + self.budget.counter.count(self.messages)

    @property
    def fingerprint(self) -> int:
        """What to store as the `prefix` of the reply to this view."""
        fingerprint = _seed(self.budget)
        for message in self.messages:
            fingerprint = _extend(fingerprint, message)
        return fingerprint


def assemble(tally: Tally, budget: Budget) -> list[Message]:
    messages = _system_of(budget) + tally.messages
    start = next((i for i, m in enumerate(messages) if m.role != "system"), len(messages))
    first = messages[start] if start < len(messages) else None
    user_opens = first is not None and first.role == "user"
    if (budget.for_reply and not user_opens) or (first and calls_of(first)):
        messages.insert(start, OPENING)
    if budget.for_reply and messages[-1].role == "assistant":
        messages.append(CONTINUE)
    return messages


def _system_of(budget: Budget) -> list[Message]:
    return [message for message in map(sendable, budget.system) if message.content]


def drop_stale_thinking(messages: list[Message], budget: Budget, *, uncut: bool) -> None:
    """Strip the thinking that was signed against another prefix than the one it has here.

    Later thinking was signed against the stripped prefix, so it stays. Thinking whose prefix is
    not known is taken to be signed against the uncut conversation.
    """
    fingerprint = _seed(budget)
    for index, message in enumerate(messages):
        if isinstance(message, AIMessage) and message.signed:
            intact = uncut if message.prefix is None else message.prefix == fingerprint
            if not intact:
                messages[index] = message.unsigned
        fingerprint = _extend(fingerprint, messages[index])


def _seed(budget: Budget) -> int:
    return zlib.crc32(budget.schemas.encode())


def _extend(fingerprint: int, message: Message) -> int:
    if (checksum := _CHECKSUMS.get(message)) is None:
        calls = [(call.id, call.name, call.arguments) for call in calls_of(message)]
        signed = message.signed if isinstance(message, AIMessage) else ()
        sent = to_json([message.role, message.content, message.media, calls, signed])
        checksum = _CHECKSUMS.put(message, zlib.crc32(sent).to_bytes(4))
    return zlib.crc32(checksum, fingerprint)
