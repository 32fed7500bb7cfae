"""Hides the `recall` calls in replies of Chat Completions."""

from __future__ import annotations

from longthread.messages import Json
from longthread.wire.chat.dicts import is_prefix_bound
from longthread.wire.chat.reply import ChatReply
from longthread.wire.reply import ReplyBuilder
from longthread.wire.reply_filter import ReplyFilter, edited, parsed


class ChatFilter(ReplyFilter):
    _id: object = None

    def _new_builder(self) -> ReplyBuilder:
        # For each of the upstream's indexes: the call's id, and its index for the client, if any.
        self._calls: dict[object, tuple[object, int | None]] = {}
        return ChatReply()

    def _event(self, data: bytes) -> bytes:
        self._id = self._id or parsed(data).get("id")
        if self._rounds > 1:
            changed = edited(data, self._continue)
        else:
            changed = edited(data, self._whole) if b'"tool_calls"' in data else data
        if not self.goes_on:
            return changed
        # The end of a reply that is not the last. Only text that came with it goes on.
        return edited(changed, _unfinished) if b'"content"' in changed else b""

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


def _unfinished(chunk: Json) -> None:
    chunk.pop("usage", None)
    for choice in chunk.get("choices") or ():
        choice["finish_reason"] = None
