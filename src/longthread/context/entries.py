"""The decisions that a log holds beside its messages. Each names messages by id.

Tags and field names are part of the stored format.
"""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from longthread.encoding import to_json
from longthread.messages import AnyMessage, HumanMessage, Message, SystemMessage, ToolMessage


def left_out(what: str) -> str:
    """The mark that a view shows in place of something."""
    return f"[{what} left out]"


class Decision(Struct, frozen=True, omit_defaults=True):
    pass


class Instructed(Decision, frozen=True, tag="instructed"):
    """From here on, this is the system message that opens each view."""

    message: SystemMessage | None


class Started(Decision, frozen=True, tag="started"):
    """These calls were handed to their tools, so they may have had their effects."""

    call_ids: tuple[str, ...]


class Removed(Decision, frozen=True, tag="removed"):
    """These messages are no longer part of the conversation."""

    ids: tuple[str, ...]


class Shortened(Decision, frozen=True, tag="shortened"):
    """From here on, views show this form in place of the message with the same id.

    Attributes:
        lossless: It says all that the original does.
        edited: A user's own strategy wrote it, so it stays even where the original would fit.
    """

    form: AnyMessage
    lossless: bool = False
    edited: bool = False


class Hidden(Decision, frozen=True, tag="hidden"):
    """Views show `text` in place of a result, or with None, neither the result nor its call."""

    id: str
    text: str | None
    persist: bool = False

    def mask(self, result: Message) -> Message:
        placeholder = result.with_text(self.text or left_out(self.id), keep_media=False)
        if isinstance(placeholder, ToolMessage):
            return replace(placeholder, original=result)
        return placeholder


class Restored(Decision, frozen=True, tag="restored"):
    """These results are no longer hidden."""

    ids: tuple[str, ...]


class Compacted(Decision, frozen=True, tag="compacted"):
    """The view starts over with these turns, given by id, and these new messages.

    Attributes:
        with_rules: The user's messages since the last compaction that state a rule or a decision.
            With them, a conversation that is loaded need not be searched again.
        dropped: The turns that a hybrid has dropped, and that no digest may mention.
    """

    view: tuple[str | AnyMessage, ...]
    note: str = ""
    with_rules: tuple[str, ...] | None = field(default=None, name="standing")
    dropped: tuple[str, ...] = ()


class Recollection(Struct, frozen=True):
    """A long-term memory, by its id there. `label` says when it was said, and by whom."""

    id: int
    label: str
    text: str

    def is_in(self, texts: Mapping[int, str]) -> bool:
        """Whether these memories, by id, have neither forgotten nor corrected it."""
        return self.text in texts.get(self.id, "")

    @property
    def quoted(self) -> str:
        """The text as a JSON string. On one line, it cannot close the code fence around it."""
        return to_json(self.text).decode()


class Recalled(Decision, frozen=True, tag="recalled"):
    """Long-term memory has stored the user's words up to this message, under the ids in `stored`.

    Views show `memories` before the message. A later entry for the same message replaces this one.
    """

    id: str
    stored: tuple[int, ...] = ()
    heading: str = ""
    memories: tuple[Recollection, ...] = ()

    @property
    def message(self) -> Message:
        lines = "".join(f"{memory.label}: {memory.quoted}\n" for memory in self.memories)
        return HumanMessage(f"{self.heading}\n```memories\n{lines}```", id=f"{self.id}-memories")


Entry = Message | Decision
