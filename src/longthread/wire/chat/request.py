"""Requests to Chat Completions."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import takewhile
from operator import attrgetter

from longthread.encoding import to_json
from longthread.messages import AIMessage, Json, Message, Request, ToolSpec
from longthread.wire import cache_marks
from longthread.wire.chat.dicts import encode, encode_part
from longthread.wire.request import RequestEncoder

_REASONING_FIELDS = ("reasoning", "reasoning_content")
_AFTER_TOOLS = b'{"role":"assistant","content":"Noted."}'


class ChatEncoder(RequestEncoder):
    @property
    def takes_tools(self) -> bool:
        is_router = self.provider.reasoning == "object"  # which picks the API for itself
        return is_router or self.api in (self.profile.apis or [self.api]) or not self.thinking.on

    @property
    def sets_cache_marks(self) -> bool:
        return self.provider.cache_marks and self.profile.cache_marks

    def fixed_fields(self) -> Json:
        return {
            "temperature": self.settings.get("temperature"),
            self.provider.max_tokens_field: self.settings.get("max_tokens"),
            **self._reasoning(),
        }

    def fields(self, request: Request) -> Json:
        fields: Json = {"tool_choice": self.tool_choice(request)}
        if request.tools and not self.takes_tools and not self.thinking.stated:
            fields["reasoning_effort"] = self.profile.nearest_effort("none")
        if request.stream:
            fields["stream"] = True
            fields["stream_options"] = (
                {"include_usage": True} if self.provider.stream_usage else None
            )
        if (output := request.output) and output.schema:
            fields["response_format"] = {"type": "json_schema", "json_schema": output}
        elif output:
            fields["response_format"] = {"type": "json_object"}
        return fields

    @staticmethod
    def tool(spec: ToolSpec) -> Json:
        return {"type": "function", "function": spec}

    def encode_message(self, message: Message) -> bytes:
        if message.role == "tool" and message.media:
            message = message.with_text(
                message.content or "(See the attachment.)", keep_media=False
            )
        data = encode(message)
        if isinstance(message, AIMessage) and not self.provider.replay_reasoning:
            data = {name: value for name, value in data.items() if name not in _REASONING_FIELDS}
        elif isinstance(message, AIMessage) and message.items and message.api == self.api:
            data["content"] = [*message.items, *_as_parts(data["content"])]
        if calls := data.get("tool_calls"):
            calls[0] = self.provider.first_call_fields | calls[0]
            data = self.provider.call_turn_fields | data
        return to_json(data)

    def conversation(self, messages: Sequence[Message]) -> list[bytes]:
        items = super().conversation(messages)
        if self.sets_cache_marks:
            mark = cache_marks.mark_for(messages, self.settings.get("extra_body", {}))
            system = [i for i, _ in enumerate(takewhile(lambda m: m.role == "system", messages))]
            for index in {*system[-1:], *cache_marks.kept_by_compaction(messages), len(items) - 1}:
                *earlier, last = json.loads(b"[%s]" % items[index])
                last["content"] = cache_marks.marked(_as_parts(last["content"]), mark)
                items[index] = to_json([*earlier, last])[1:-1]
        return items

    def encode_messages(self, messages: Sequence[Message]) -> list[bytes]:
        items = super().encode_messages(messages)
        if self.provider.user_after_tool and not any(map(attrgetter("parts"), messages)):
            return items
        # A result holds only text, so its images follow the whole batch as the user's.
        media: list[Json] = []
        for index, message in enumerate(messages):
            if message.role != "tool":
                continue
            media += map(encode_part, message.media)
            following = messages[index + 1].role if index + 1 < len(messages) else None
            if following == "tool":
                continue
            if not self.provider.user_after_tool and (media or following == "user"):
                items[index] += b"," + _AFTER_TOOLS
            if media:
                title = {"type": "text", "text": "Attachments of the tool results above:"}
                items[index] += b"," + to_json({"role": "user", "content": [title, *media]})
                media = []
        return items

    def _reasoning(self) -> Json:
        thinking, style = self.thinking, self.provider.reasoning
        if not thinking.stated:
            return {}
        effort = thinking.effort if thinking.on else None
        if style == "object" or thinking.options:
            switch: Json = {"effort": effort} if effort else {}
            if not (thinking.on and (effort or thinking.options)):
                switch["enabled"] = thinking.on
            return {"reasoning": switch | thinking.options}
        if style == "thinking":
            kind = "enabled" if thinking.on else "disabled"
            return {"thinking": {"type": kind}, "reasoning_effort": effort}
        if style == "template":
            template = {"enable_thinking": thinking.on}
            return {"chat_template_kwargs": template, "reasoning_effort": effort}
        # Here "max" is refused even by the models that take it on the Responses API.
        is_refused = self.effort == "max" and self.profile.apis == ("responses",)
        return {"reasoning_effort": "xhigh" if is_refused else self.effort}


def _as_parts(content: str | list[Json] | None) -> list[Json]:
    if not content:
        return []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
