"""The decisions that a log holds beside its messages. Each names messages by id.

Tags and field names are part of the stored format.
"""

from __future__ import annotations

from msgspec import Struct

from longthread.messages import AnyMessage, Message, SystemMessage


class Decision(Struct, frozen=True, omit_defaults=True):
    pass


class Instructed(Decision, frozen=True, tag="instructed"):
    """From here on, this is the system message that leads each view."""

    message: SystemMessage | None


class Started(Decision, frozen=True, tag="started"):
    """These calls were handed to their tools, so they may have had their effects."""

    call_ids: tuple[str, ...]


class Removed(Decision, frozen=True, tag="removed"):
    """These messages are no longer part of the conversation."""

    ids: tuple[str, ...]


class Shortened(Decision, frozen=True, tag="shortened"):
    """From here on, views show this form in place of the message with the same id."""

    form: AnyMessage
    lossless: bool = False


class Hidden(Decision, frozen=True, tag="hidden"):
    """Views show `text` in place of a result, or with None, neither the result nor its call."""

    id: str
    text: str | None
    persist: bool = False

    def mask(self, result: Message) -> Message:
        placeholder = result.with_text(self.text or f"[{self.id} left out]", keep_media=False)
        placeholder.memo["original"] = result
        return placeholder


class Restored(Decision, frozen=True, tag="restored"):
    """These results are no longer hidden."""

    ids: tuple[str, ...]


class Compacted(Decision, frozen=True, tag="compacted"):
    """The view starts over with these turns, given by id, and these new messages."""

    view: tuple[str | AnyMessage, ...]
    note: str = ""


Entry = Message | Decision
