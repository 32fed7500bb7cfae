"""What each request held and left out. Each text is stored once, and referred to by index."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from longthread.context.budget import Budget
from longthread.context.entries import Shortened
from longthread.context.history import History
from longthread.inspection.calls import ModelCall
from longthread.messages import AIMessage, CompressedMessage, Message, ToolMessage, calls_of

Change = Literal["tightened", "excerpted", "hidden", "thinking_removed", "repaired", "added"]
Absence = Literal["compacted", "outside_window", "hidden", "removed", "empty"]


class Text(Struct, frozen=True, omit_defaults=True):
    """A message as a reader needs it. Of an attachment, only its kind is kept."""

    id: str
    role: str
    tokens: int
    content: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    thinking: str = ""
    media: tuple[str, ...] = ()
    failed: bool = False


class Frame(Struct, frozen=True, omit_defaults=True):
    """The contents of one step, as indexes into `Contents.texts`.

    Attributes:
        view: The request, as single texts and (start, end) slices of the previous request.
        gone: The originals that left the view at this step, each with the reason.
    """

    view: list[int | tuple[int, int]]
    gone: list[tuple[int, Absence]] = []
    reply: int | None = None


class Contents:
    """Collects the texts of all steps, and a frame for each step.

    Attributes:
        changes: For each text that differs from its original, the reason and the original's index.
    """

    def __init__(self, budget: Budget) -> None:
        self.texts: dict[Text, int] = {}
        self.changes: dict[int, tuple[Change, int | None]] = {}
        self.frames: list[Frame] = []
        self._budget = budget
        self._originals: dict[str, int] = {}
        self._shortenings: dict[str, Change] = {}
        self._shown: set[str] = set()
        self._view: list[int] = []
        # Keys are `id()`s, for speed. Holding each message keeps its `id()` from being reused.
        self._known: dict[int, tuple[Message, int]] = {}

    def add(self, call: ModelCall) -> None:
        for entry in call.new_entries:
            if isinstance(entry, Message):
                self._originals[entry.id] = self._index_of(self._text(entry))
                self._shown.add(entry.id)
            elif isinstance(entry, Shortened):
                self._shortenings[entry.form.id] = "tightened" if entry.lossless else "excerpted"
        budget, messages = call.view.budget, call.view.messages
        self._known = {id(m): self._known.get(id(m)) or (m, self._sent(m, call)) for m in messages}
        view = [self._known[id(message)][1] for message in messages]
        if budget.schemas:
            tokens = round(budget.schema_tokens * budget.scale)
            view.insert(0, self._index_of(Text("", "tools", tokens, budget.schemas)))
        shown = {message.id for message in messages}
        gone = sorted(
            (self._originals[id], _absence(id, call.history))
            for id in self._shown - shown
            if id in self._originals
        )
        reply = self._index_of(self._text(call.reply)) if call.reply else None
        self.frames.append(Frame(_as_slices_of(self._view, view), gone, reply))
        self._view, self._shown = view, shown

    def _index_of(self, text: Text) -> int:
        return self.texts.setdefault(text, len(self.texts))

    def _text(self, message: Message) -> Text:
        thinks = isinstance(message, AIMessage) and (message.tool_calls or message.signed)
        return Text(
            message.id,
            "digest" if isinstance(message, CompressedMessage) else message.role,
            round(self._budget.counter.count_message(message) * self._budget.scale),
            message.content,
            tuple((call.name, call.arguments) for call in calls_of(message)),
            getattr(message, "reasoning", "") if thinks else "",
            tuple(part["type"] for part in message.media),
            isinstance(message, ToolMessage) and message.is_error,
        )

    def _sent(self, message: Message, call: ModelCall) -> int:
        """The index of a message in a view. It also records how it differs from the original."""
        text = self._text(message)
        index, original = self._index_of(text), self._originals.get(message.id)
        if original is None:
            if text.role not in ("system", "digest"):
                self.changes[index] = "added", None
        elif index != original:
            self.changes[index] = self._change(text, call.history), original
        return index

    def _change(self, text: Text, history: History) -> Change:
        if text.id in history.hidden:
            return "hidden"
        thought = self._text(history.messages[text.id]).thinking
        other: Change = "thinking_removed" if thought != text.thinking else "repaired"
        return self._shortenings.get(text.id, other)


def _absence(id: str, history: History) -> Absence:
    if id not in history.messages:
        return "removed"
    turn = history.turn_of(id)
    if id in history.hidden and history.hidden[id].text is None:
        return "hidden"
    if not turn.shown:
        return "hidden" if turn.forms else "empty"
    return "outside_window" if turn in history.live else "compacted"


def _as_slices_of(before: list[int], now: list[int]) -> list[int | tuple[int, int]]:
    """`now`, with each stretch that is also in `before` as a slice of it."""
    first_at = {text: at for at, text in reversed(list(enumerate(before)))}
    pieces: list[int | tuple[int, int]] = []
    for text in now:
        last = pieces[-1] if pieces else None
        if isinstance(last, tuple) and last[1] < len(before) and before[last[1]] == text:
            pieces[-1] = last[0], last[1] + 1
        else:
            pieces.append((first_at[text], first_at[text] + 1) if text in first_at else text)
    return pieces
