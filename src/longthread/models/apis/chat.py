"""OpenAI's Chat Completions, and the servers that copy it."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from longthread.messages import AIMessage, Json, Message, chat, to_json
from longthread.messages.replies import ChatReply
from longthread.models.apis.base import Api, reasoning_wish, tool_choice
from longthread.models.base import Request, ToolSpec

_REASONING_FIELDS = ("reasoning", "reasoning_content")
_AFTER_TOOLS = b'{"role":"assistant","content":"Noted."}'


class ChatApi(Api):
    name, path = "chat", "/chat/completions"

    def reply_builder(self) -> ChatReply:
        return ChatReply(starts_in_thinking=self.settings.get("starts_in_thinking", False))

    def fixed_fields(self) -> Json:
        return {
            "temperature": self.settings.get("temperature"),
            self.provider.max_tokens_field: self.settings.get("max_tokens"),
            **self._reasoning(),
        }

    def fields(self, request: Request) -> Json:
        fields: Json = {"tool_choice": tool_choice(request)}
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

    def tool(self, spec: ToolSpec) -> Json:
        return {"type": "function", "function": spec}

    def encode_message(self, message: Message) -> bytes:
        if message.role == "tool" and message.media:
            message = message.with_text(
                message.content or "(See the attachment.)", keep_media=False
            )
        data = chat.encode(message)
        if isinstance(message, AIMessage) and not self.provider.replay_reasoning:
            data = {name: value for name, value in data.items() if name not in _REASONING_FIELDS}
        if calls := data.get("tool_calls"):
            calls[0] = self.provider.first_call_fields | calls[0]
            data = self.provider.call_turn_fields | data
        return to_json(data)

    def encode_stretch(self, messages: Sequence[Message]) -> list[bytes]:
        items = super().encode_stretch(messages)
        if self.provider.user_after_tool and not any(map(attrgetter("parts"), messages)):
            return items
        # A result holds only text, so its images follow the whole batch as the user's.
        media: list[Json] = []
        for index, message in enumerate(messages):
            if message.role != "tool":
                continue
            media += map(chat.encode_part, message.media)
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
        wish = reasoning_wish(self.settings)
        if (
            wish is None
            or self.provider.reasoning == "object"
            or wish.keys() - {"enabled", "effort"}
        ):
            return {"reasoning": wish}
        enabled, effort = wish.get("enabled", True), wish.get("effort")
        match self.provider.reasoning:
            case "thinking":
                switch: Json = {"thinking": {"type": "enabled" if enabled else "disabled"}}
            case "template":
                switch = {"chat_template_kwargs": {"enable_thinking": enabled}}
            case _:
                switch, effort = {}, effort or (self.provider.default_effort if enabled else "none")
        return switch | {"reasoning_effort": effort}
