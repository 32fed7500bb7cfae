"""Takes the model's `recall` calls out of replies, and joins several replies into one."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable

from longthread.messages import AIMessage, Json, to_json
from longthread.messages.chat import is_prefix_bound
from longthread.messages.replies import ChatReply, MessagesReply, ReplyBuilder, ReplyError
from longthread.models.http import data_of


class Filter(ABC):
    """Sees each reply to one client's request, either event by event or whole."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._rounds = 0

    def begin(self, *, is_last: bool) -> None:
        self._rounds += 1
        self._is_last, self._builder = is_last, self._new_builder()
        self._recalls = self._others = 0
        self._failed = False

    @property
    def recalling(self) -> AIMessage | None:
        """The reply, if it is complete and all that it asks for is `recall`."""
        return self._builder.build() if self._goes_on else None

    @property
    def _goes_on(self) -> bool:
        only_recalls = self._recalls and not self._others and not self._failed
        return bool(only_recalls and self._builder.finish_reason and not self._is_last)

    def event(self, event: bytes) -> bytes:
        """What the client gets for an event: most often the event itself."""
        data = data_of(event)
        if data and self._read(data):
            changed = self._event(data)
            if changed is not data:
                head = event[: event.index(b"data:")]
                return changed and b"%sdata: %s\n\n" % (head, changed)
        return event + b"\n\n"

    def whole(self, body: bytes) -> bytes:
        return _edited(body, self._whole) if self._read(body) else body

    def _read(self, data: bytes) -> bool:
        try:
            self._builder.add(data)
        except ReplyError:
            self._failed = True
        return not self._failed

    def _is_recall(self, name: object) -> bool:
        found = self._name is not None and name == self._name
        self._recalls, self._others = self._recalls + found, self._others + (not found)
        return found

    @abstractmethod
    def _new_builder(self) -> ReplyBuilder: ...

    @abstractmethod
    def _event(self, data: bytes) -> bytes:
        """The data itself, other data, or nothing."""

    @abstractmethod
    def _whole(self, body: Json) -> None: ...


class ChatFilter(Filter):
    def _new_builder(self) -> ReplyBuilder:
        self._places: dict[object, int | None] = {}
        return ChatReply(starts_in_thinking=False)

    def _event(self, data: bytes) -> bytes:
        has_choices = data.lstrip().startswith(b"{")
        edit = b'"tool_calls"' in data or (self._rounds > 1 and b'"reasoning_details"' in data)
        changed = _edited(data, self._whole) if has_choices and edit else data
        if not self._goes_on:
            return changed
        # The end of a reply that is not the last. Only text that came with it goes on.
        return _edited(changed, _unfinished) if b'"content"' in changed else b""

    def _whole(self, body: Json) -> None:
        for choice in body.get("choices") or ():
            message = choice.get("delta") or choice.get("message") or {}
            if calls := message.get("tool_calls"):
                message["tool_calls"] = [call for call in calls if self._keeps(call)]
                if not message["tool_calls"]:
                    del message["tool_calls"]
            if self._rounds > 1 and is_prefix_bound(message.get("reasoning_details")):
                del message["reasoning_details"]
            if choice.get("finish_reason") == "tool_calls" and self._recalls and not self._others:
                choice["finish_reason"] = "stop"

    def _keeps(self, call: Json) -> bool:
        index = call.get("index")
        name = (call.get("function") or {}).get("name")
        if name and (call.get("id") or index not in self._places):
            self._places[index] = None if self._is_recall(name) else self._others - 1
        place = self._places.get(index, index)
        if self._recalls and index is not None:
            call["index"] = place
        return self._places.get(index, 0) is not None


class MessagesFilter(Filter):
    _shown = 0

    def _new_builder(self) -> ReplyBuilder:
        self._places: dict[int, int] = {}
        return MessagesReply()

    def _event(self, data: bytes) -> bytes:
        event = json.loads(data)
        kind, index = event.get("type"), event.get("index")
        if kind == "content_block_start" and self._keeps(event["content_block"]):
            self._places[index], self._shown = self._shown, self._shown + 1
        if index is not None:
            place = self._places.get(index)
            return (
                data
                if place == index
                else b""
                if place is None
                else to_json(event | {"index": place})
            )
        if self._goes_on or (kind == "message_start" and self._rounds > 1):
            return b""
        return (
            _edited(data, lambda event: self._end(event["delta"]))
            if kind == "message_delta"
            else data
        )

    def _whole(self, body: Json) -> None:
        body["content"] = [block for block in body.get("content") or () if self._keeps(block)]
        self._end(body)

    def _keeps(self, block: Json) -> bool:
        if block["type"] == "tool_use":
            return not self._is_recall(block.get("name"))
        # It is signed against messages that the client will not send back.
        return self._rounds == 1 or "thinking" not in block["type"]

    def _end(self, fields: Json) -> None:
        if fields.get("stop_reason") == "tool_use" and self._recalls and not self._others:
            fields["stop_reason"] = "end_turn"


def _edited(data: bytes, edit: Callable[[Json], None]) -> bytes:
    """The data after an edit; the same bytes if that changed nothing."""
    value = json.loads(data)
    edit(value)
    return data if value == json.loads(data) else to_json(value)


def _unfinished(chunk: Json) -> None:
    chunk.pop("usage", None)
    for choice in chunk.get("choices") or ():
        choice["finish_reason"] = None
