"""Hides the `recall` calls in replies of the Messages API."""

from __future__ import annotations

from longthread.messages import Json
from longthread.wire.anthropic.reply import MessagesReply
from longthread.wire.reply import ReplyBuilder
from longthread.wire.reply_filter import ReplyFilter, edited, encoded, parsed


class MessagesFilter(ReplyFilter):
    _shown = 0

    def _new_builder(self) -> ReplyBuilder:
        # For each of the upstream's indexes: the block's index for the client, if any.
        self._places: dict[int, int | None] = {}
        return MessagesReply()

    def _event(self, data: bytes) -> bytes:
        event = parsed(data)
        kind, index = event.get("type"), event.get("index", 0)
        if kind == "content_block_start":
            is_kept = self._keeps(event["content_block"])
            self._places[index] = self._shown if is_kept else None
            self._shown += is_kept
        if "index" in event:
            if (place := self._places.get(index, index)) is None:
                return b""
            return data if place == index else encoded(event | {"index": place})
        if self.goes_on or (kind == "message_start" and self._rounds > 1):
            return b""
        if kind == "message_delta":
            return edited(data, lambda event: self._end(event["delta"]))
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
