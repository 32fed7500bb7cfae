"""Takes the model's `recall` calls out of replies, and joins several replies into one."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable

from longthread.messages import AIMessage, Json
from longthread.messages.chat import is_prefix_bound
from longthread.messages.replies import ChatReply, MessagesReply, ReplyBuilder, ReplyError
from longthread.server.proxy.events import data_of, with_data


class Filter(ABC):
    """Sees each reply to one client's request, either event by event or whole."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._rounds = 0
        self.begin(is_last=False)

    def begin(self, *, is_last: bool) -> None:
        """Get ready for the next reply."""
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
        if not self._read(data):
            return b"" if data and self._goes_on else event  # such as [DONE]
        changed = self._event(data)
        if changed is data:
            return event
        return with_data(event, changed) if changed else b""

    def whole(self, body: bytes) -> bytes:
        return _edited(body, self._whole) if self._read(body) else body

    def _read(self, data: bytes) -> bool:
        """Whether this is a part of the reply, and not an error or something else."""
        if not data.lstrip().startswith(b"{"):
            return False
        try:
            self._builder.add(data)
        except ReplyError:
            self._failed = True
            return False
        return True

    def _is_recall(self, name: object) -> bool:
        found = self._name is not None and name == self._name
        if found:
            self._recalls += 1
        else:
            self._others += 1
        return found

    @abstractmethod
    def _new_builder(self) -> ReplyBuilder: ...

    @abstractmethod
    def _event(self, data: bytes) -> bytes:
        """The data itself, other data, or nothing."""

    @abstractmethod
    def _whole(self, body: Json) -> None: ...


class ChatFilter(Filter):
    _id: object = None

    def _new_builder(self) -> ReplyBuilder:
        # For each of the upstream's indexes: the call's id, and its index for the client, if any.
        self._calls: dict[object, tuple[object, int | None]] = {}
        return ChatReply(starts_in_thinking=False)

    def _event(self, data: bytes) -> bytes:
        self._id = self._id or _parsed(data).get("id")
        if self._rounds > 1:
            changed = _edited(data, self._continue)
        else:
            changed = _edited(data, self._whole) if b'"tool_calls"' in data else data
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

    def _continue(self, chunk: Json) -> None:
        """SDKs join every string in a delta, the role too, and some go by the id."""
        self._whole(chunk)
        if self._id:
            chunk["id"] = self._id
        for choice in chunk.get("choices") or ():
            (choice.get("delta") or {}).pop("role", None)

    def _keeps(self, call: Json) -> bool:
        index, id = call.get("index"), call.get("id")
        name = (call.get("function") or call.get("custom") or {}).get("name")
        known = self._calls.get(index)
        if name and (not known or (id and id != known[0])):
            place = None if self._is_recall(name) else self._others - 1
            known = self._calls[index] = (id, place)
        if known and self._recalls and index is not None:
            call["index"] = known[1]
        return not known or known[1] is not None


class MessagesFilter(Filter):
    _shown = 0

    def _new_builder(self) -> ReplyBuilder:
        # For each of the upstream's indexes: the block's index for the client, if any.
        self._places: dict[int, int | None] = {}
        return MessagesReply()

    def _event(self, data: bytes) -> bytes:
        event = _parsed(data)
        kind, index = event.get("type"), event.get("index", 0)
        if kind == "content_block_start":
            is_kept = self._keeps(event["content_block"])
            self._places[index] = self._shown if is_kept else None
            self._shown += is_kept
        if "index" in event:
            if (place := self._places.get(index, index)) is None:
                return b""
            return data if place == index else _encoded(event | {"index": place})
        if self._goes_on or (kind == "message_start" and self._rounds > 1):
            return b""
        if kind == "message_delta":
            return _edited(data, lambda event: self._end(event["delta"]))
        return data

    def _whole(self, body: Json) -> None:
        if blocks := body.get("content"):
            body["content"] = list(filter(self._keeps, blocks))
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
    value = _parsed(data)
    edit(value)
    return data if value == _parsed(data) else _encoded(value)


def _parsed(data: bytes) -> Json:
    value: Json = json.loads(data.decode(errors="replace"))
    return value


def _encoded(value: Json) -> bytes:
    """Half a surrogate pair stays as it is, since the other half may be in the next event."""
    return json.dumps(value).encode()


def _unfinished(chunk: Json) -> None:
    chunk.pop("usage", None)
    for choice in chunk.get("choices") or ():
        choice["finish_reason"] = None
