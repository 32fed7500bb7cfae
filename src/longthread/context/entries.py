"""The decisions that a log holds beside its messages. Each names messages by id."""

from __future__ import annotations

from msgspec import Struct

from longthread.messages import AIMessage, Message, SystemMessage


class Decision(Struct, frozen=True, tag=True, omit_defaults=True):
    pass


class Instructed(Decision, frozen=True):
    """From here on, this is the system message that leads each view."""

    message: SystemMessage | None


class Started(Decision, frozen=True):
    """These calls were handed to their tools, so they may have had their effects."""

    call_ids: tuple[str, ...]


class Removed(Decision, frozen=True):
    """These messages are no longer part of the conversation."""

    ids: tuple[str, ...]


class Shortened(Decision, frozen=True):
    """From here on, views show this form in place of the message with the same id."""

    form: Message
    lossless: bool = False


class Hidden(Decision, frozen=True):
    """Views show `text` in place of a result, or with None, neither the result nor its call."""

    id: str
    text: str | None
    persist: bool = False

    def mask(self, result: Message) -> Message:
        placeholder = result.with_text(self.text or f"[{self.id} left out]", keep_media=False)
        placeholder.memo["original"] = result
        return placeholder


class Restored(Decision, frozen=True):
    """These results are no longer hidden."""

    ids: tuple[str, ...]


class Compacted(Decision, frozen=True):
    """The view starts over with these turns, given by id, and these new messages."""

    view: tuple[str | Message, ...]
    note: str = ""


class Spent(Decision, frozen=True):
    """A reply that was paid for but is no part of the conversation, such as a note."""

    reply: AIMessage


Entry = Message | Decision
