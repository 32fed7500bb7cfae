"""Requests for OpenAI's Chat Completions and the servers that copy it."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from itertools import pairwise

from longthread.messages import AIMessage, Json, Message, ToolMessage, chat, to_json
from longthread.messages.chat_reply import ReplyBuilder
from longthread.models.base import Request, ToolSpec
from longthread.models.providers import Provider
from longthread.models.settings import ModelSettings

_PLAIN_FIELDS = ("role", "content", "name", "tool_calls")
_REASONING_FIELDS = ("reasoning", "reasoning_content")
_AFTER_TOOLS = b'{"role":"assistant","content":"Noted."}'


class ChatApi:
    path = "/chat/completions"

    def __init__(self, provider: Provider, model: str, settings: ModelSettings) -> None:
        self._provider, self._model = provider, model
        self._dialect = hash((provider, model))
        self._starts_in_thinking = settings.get("starts_in_thinking", False)
        self._call_id = re.compile(provider.call_id, re.ASCII)
        self._tools: tuple[Sequence[ToolSpec], bytes] = (), b""
        fields = {
            "model": model,
            "temperature": settings.get("temperature"),
            provider.max_tokens_field: settings.get("max_tokens"),
            **_reasoning_fields(provider, settings.get("reasoning")),
        }
        fields = {name: value for name, value in fields.items() if value is not None}
        self._start = to_json(fields | settings.get("extra_body", {})).removesuffix(b"}")

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def reply_builder(self) -> ReplyBuilder:
        return ReplyBuilder(starts_in_thinking=self._starts_in_thinking)

    def encode(self, request: Request) -> bytes:
        """Joins bytes that were encoded once, so a long history costs one copy."""
        head = self._start
        if request.stream:
            head += b',"stream":true'
            head += b',"stream_options":{"include_usage":true}' * self._provider.stream_usage
        # Self-hosted servers may ignore `tool_choice`, and there a lost cache costs no money.
        if request.tools and (request.allow_calls or not self._provider.self_hosted):
            head += b',"tools":' + self._encode_tools(request.tools)
            head += b',"tool_choice":"none"' * (not request.allow_calls)
        dialect, messages = self._dialect, request.messages
        encoded = [
            wire[1] if (wire := m.memo.get("wire")) and wire[0] == dialect else self._encode(m)
            for m in messages
        ]
        if not self._provider.user_after_tool:
            for index, (before, message) in enumerate(pairwise(messages), 1):
                if (before.role, message.role) == ("tool", "user"):
                    encoded[index] = _AFTER_TOOLS + b"," + encoded[index]
        encoded[0] = head + b',"messages":[' + encoded[0]
        encoded[-1] += b"]}"
        return b",".join(encoded)

    def _encode_tools(self, tools: Sequence[ToolSpec]) -> bytes:
        known, encoded = self._tools
        if known is not tools:
            encoded = to_json([{"type": "function", "function": tool} for tool in tools])
            self._tools = tools, encoded
        return encoded

    def _encode(self, message: Message) -> bytes:
        data = chat.encode(message)
        if isinstance(message, ToolMessage):
            data.pop("name", None)
            data["tool_call_id"] = self._wire_id(message.tool_call_id)
        elif isinstance(message, AIMessage):
            data = self._adapt_reply(data, own=message.model in ("", self._model))
        encoded = to_json(data)
        message.memo["wire"] = self._dialect, encoded
        return encoded

    def _adapt_reply(self, data: Json, *, own: bool) -> Json:
        """Opaque fields go back to the model that made them, and to no other."""
        provider = self._provider
        if not own:
            data = {name: data[name] for name in _PLAIN_FIELDS if name in data}
        if not provider.replay_reasoning:
            data = {name: value for name, value in data.items() if name not in _REASONING_FIELDS}
        if calls := data.get("tool_calls"):
            for call in calls:
                call["id"] = self._wire_id(call["id"])
                if not own:
                    call.pop("extra_content", None)
            calls[0] = provider.first_call_fields | calls[0]
            data = provider.call_turn_fields | data
        return data

    def _wire_id(self, id: str) -> str:
        if self._call_id.fullmatch(id):
            return id
        digest = base64.b32encode(hashlib.blake2b(id.encode(), digest_size=6).digest())
        return digest[:9].decode()


def _reasoning_fields(provider: Provider, reasoning: bool | str | Json | None) -> Json:
    if reasoning is None:
        return {}
    if isinstance(reasoning, bool):
        wish: Json = {"enabled": reasoning}
    else:
        wish = {"effort": reasoning} if isinstance(reasoning, str) else reasoning
    if provider.reasoning == "object" or wish.keys() - {"enabled", "effort"}:
        return {"reasoning": wish}
    enabled, effort = wish.get("enabled", True), wish.get("effort")
    match provider.reasoning:
        case "thinking":
            switch: Json = {"thinking": {"type": "enabled" if enabled else "disabled"}}
        case "template":
            switch = {"chat_template_kwargs": {"enable_thinking": enabled}}
        case _:
            switch, effort = {}, effort or (provider.default_effort if enabled else "none")
    return switch | {"reasoning_effort": effort}
