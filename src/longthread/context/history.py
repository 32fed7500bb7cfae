"""The state that a log's entries add up to. It applies them, and decides nothing."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from longthread.context.entries import (
    Compacted,
    Entry,
    Hidden,
    Instructed,
    Recalled,
    Removed,
    Restored,
    Shortened,
    Started,
)
from longthread.context.signals import states_rule
from longthread.context.tally import Tally
from longthread.context.turn import CONTINUE, Turn, sendable
from longthread.messages import (
    AIMessage,
    CompressedMessage,
    Message,
    SystemMessage,
    ToolCall,
    ToolMessage,
)
from longthread.messages.caches import MessageCache

_STATES_RULE: MessageCache[bool] = MessageCache("states a rule")


class History:
    """A conversation, and every decision about how it is shown.

    Attributes:
        messages: The conversation by id, oldest first, as it was said.
        turns: The whole conversation as turns.
        user_turns: The turns in which the user spoke.
        tally: The totals of the `live` turns.
        dropped: The ids of the turns that a strategy dropped, and that no digest may mention.
        edits: What a strategy wrote in place of a message, by id.
        note: The model's newest note on the compacted part.
        omits: Whether anything has been left out of the view.
        has_signed_thinking: Whether any reply has thinking that is bound to its prefix.
    """

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.system: SystemMessage | None = None
        self.messages: dict[str, Message] = {}
        self.turns: list[Turn] = []
        self.user_turns: list[Turn] = []
        self.tally = Tally([])
        self.hidden: dict[str, Hidden] = {}
        self.restored: set[str] = set()
        self.recalled: dict[str, Recalled] = {}
        self.dropped: set[str] = set()
        self.edits: dict[str, Message] = {}
        self.call_ids: set[str] = set()
        self.note = ""
        self.omits = self.has_signed_thinking = self.has_thinking = self.has_media = False
        self._shortened: dict[str, Message] = {}
        self._turn_of: dict[str, Turn] = {}
        self._started: set[str] = set()
        self._result_removed: set[str] = set()
        self._with_rules: list[Turn] = []
        self._user_turns_searched = 0
        for entry in entries:
            self.apply(entry)

    @property
    def live(self) -> list[Turn]:
        """The turns of the view: since a compaction, what it kept and what came after."""
        return self.tally.turns

    @property
    def altered(self) -> bool:
        """Whether any view has differed from the conversation as it was said."""
        return self.omits or bool(self._shortened)

    @property
    def pending(self) -> list[ToolCall]:
        """The calls at the very end that have neither a result nor been started."""
        return [call for call in self.unanswered if call.id not in self._started]

    @property
    def unanswered(self) -> list[ToolCall]:
        """The calls at the very end that have no result, started or not."""
        pairs = self.turns[-1].calls_and_results if self.turns else ()
        return [
            call for call, result in pairs if not result and call.id not in self._result_removed
        ]

    def has_started(self, call: ToolCall) -> bool:
        return call.id in self._started

    def awaits(self, call: ToolCall) -> bool:
        """Whether a result for this call would still be in its place."""
        pairs = self.turns[-1].calls_and_results if self.turns else ()
        return any(mine is call and not result for mine, result in pairs)

    def turns_with_rules(self, most: int) -> list[Turn]:
        """The user's newest messages that state a rule or a decision."""
        return (self._with_rules + self.new_turns_with_rules())[-max(1, most) :]

    def new_turns_with_rules(self) -> list[Turn]:
        """Those of them that no compaction has recorded."""
        return [
            turn for turn in self.user_turns[self._user_turns_searched :] if _states_rule(turn.head)
        ]

    def is_original(self, turn: Turn) -> bool:
        """Whether a turn is part of the conversation, and not one that a strategy wrote."""
        return any(message.id in self.messages for message in turn.messages)

    def is_digest(self, turn: Turn) -> bool:
        return isinstance(turn.head, CompressedMessage) and not self.is_original(turn)

    def as_edited(self, turn: Turn) -> Turn:
        """The turn with a strategy's edits in place of its messages."""
        if not self.edits:
            return turn
        results = tuple(result and self.edits.get(result.id, result) for result in turn.results)
        return replace(turn, head=self.edits.get(turn.id, turn.head), results=results)

    def turn_of(self, id: str) -> Turn:
        return self._turn_of[id]

    def form(self, message: Message) -> Message:
        """A message as it is now shown, or as it was said if it is left out altogether."""
        return sendable(self.turn_of(message.id).form(message) or message)

    def apply(self, entry: Entry) -> None:
        match entry:
            case Message():
                self.messages[entry.id] = entry
                if isinstance(entry, AIMessage):
                    for call in entry.tool_calls:  # A server may use an id again.
                        self._started.discard(call.id)
                        self._result_removed.discard(call.id)
                self._add_to_turn(entry)
            case Started():
                self._started.update(entry.call_ids)
            case Instructed():
                self.system = entry.message
            case Shortened():
                self._shortened[entry.form.id] = entry.form
                self.omits = self.omits or not entry.lossless
                if entry.edited:
                    self.edits[entry.form.id] = entry.form
                    self._turn_of[entry.form.id].digest_parts = None
                self._show(entry.form.id)
            case Hidden():
                self.hidden[entry.id], self.omits = entry, True
                self._show(entry.id)
            case Restored():
                for id in entry.ids:
                    if self.hidden.pop(id).persist:
                        self.restored.add(id)
                    self._show(id)
            case Recalled() if entry.id in self.messages:
                self.recalled[entry.id] = entry
                self._show(entry.id)
            case Compacted():
                self._compact(entry)
            case Removed():
                self._remove(set(entry.ids))

    def _add_to_turn(self, message: Message) -> None:
        last = self.turns[-1] if self.turns else None
        if message.parts and message.media:
            self.has_media = True
        if isinstance(message, AIMessage):
            turn = self._with_calls(message) if message.tool_calls else Turn(message)
            if message.signed:
                self.has_signed_thinking = self.has_thinking = True
            elif message.reasoning or message.usage.reasoning_tokens or message.extra:
                self.has_thinking = True
            if message.model and last and _is_reply(last):
                turn.preface = CONTINUE
        elif not isinstance(message, ToolMessage):
            turn = Turn(message)
            if message.role == "user" and turn.is_shown():
                self.user_turns.append(turn)
        elif last and last.accept(message):
            self._turn_of[message.id] = last
            if not self.live or self.live[-1] is not last:  # It was compacted as its tools ran.
                self.live.append(last)
            return
        else:
            turn = Turn.for_orphan(message, self._unique_call_id(message.tool_call_id, message))
            turn.accept(message)
            self._turn_of[turn.id] = turn
        self._turn_of[message.id] = turn
        self.turns.append(turn)
        self.live.append(turn)

    def _with_calls(self, message: AIMessage) -> Turn:
        ids = (
            self._unique_call_id(call.id, message, i) for i, call in enumerate(message.tool_calls)
        )
        return Turn.calling(message, tuple(ids))

    def _unique_call_id(self, call_id: str, message: Message, index: int = 0) -> str:
        if not call_id or not call_id.isascii() or call_id in self.call_ids:
            call_id = f"call_{message.id}_{index}"
        self.call_ids.add(call_id)
        return call_id

    def _show(self, id: str) -> None:
        original = self.messages[id]
        form: Message | None = self._shortened.get(id, original)
        if hidden := self.hidden.get(id):
            form = None if hidden.text is None else hidden.mask(original)
        turn = self._turn_of[id]
        if recalled := self.recalled.get(id):
            turn.preface = recalled.message if recalled.memories else None
        turn.show(id, form)
        if self.live[-1:] != [turn]:
            self.tally = Tally(self.live)

    def _compact(self, entry: Compacted) -> None:
        before, self.tally = self.live, Tally([])
        for item in entry.view:
            self.live.append(self._turn_of[item] if isinstance(item, str) else Turn(item))
        for turn in set(before).difference(self.live):
            turn.drop_encodings()
            if not self.is_original(turn) and turn.head not in entry.view:  # It was replaced.
                turn.drop_caches()
        if entry.with_rules is not None:
            self._with_rules += (self._turn_of[id] for id in entry.with_rules)
            self._user_turns_searched = len(self.user_turns)
        self.dropped.update(entry.dropped)
        self.note, self.omits = entry.note, True

    def _remove(self, ids: set[str]) -> None:
        """Take turns off the end until all the ids are out, then put the other messages back."""
        undone: list[Message] = []
        to_find, still_live = set(ids), True
        while to_find:
            turn = self._pop_turn()
            undone += reversed(turn.messages)
            to_find.difference_update(message.id for message in turn.messages)
            still_live = still_live and bool(self.live) and self.live.pop() is turn
        self.tally = Tally(self.live)
        for message in reversed(undone):
            if message.id in ids:
                self._discard(message)
            else:
                self._add_to_turn(message)
                self._show(message.id)
        if not still_live or (self.user_turns and self.user_turns[-1] not in reversed(self.live)):
            # The digest and the note may mention what was removed, or hold the newest request.
            # So all compactions are undone, and the strategy decides again.
            self.tally, self.note, self.dropped = Tally(list(self.turns)), "", set()

    def _pop_turn(self) -> Turn:
        turn = self.turns.pop()
        self.call_ids.difference_update(turn.call_ids)
        for turns in (self.user_turns, self._with_rules):
            if turns and turns[-1] is turn:
                turns.pop()
        self._user_turns_searched = min(self._user_turns_searched, len(self.user_turns))
        return turn

    def _discard(self, message: Message) -> None:
        if isinstance(message, ToolMessage):  # A call that was answered never runs again.
            self._result_removed.add(message.tool_call_id)
        for index in (
            self.messages,
            self._turn_of,
            self._shortened,
            self.edits,
            self.hidden,
            self.recalled,
        ):
            index.pop(message.id, None)


def _is_reply(turn: Turn) -> bool:
    return turn.head.role == "assistant" and not turn.call_ids and turn.is_shown()


def _states_rule(message: Message) -> bool:
    known = _STATES_RULE.get(message)
    return _STATES_RULE.put(message, states_rule(message.content)) if known is None else known
