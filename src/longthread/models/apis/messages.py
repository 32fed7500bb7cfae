"""Anthropic's Messages API, with cache breakpoints."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

from longthread.errors import ConfigError
from longthread.messages import AIMessage, CompressedMessage, Json, Message, anthropic, to_json
from longthread.messages.replies import MessagesReply
from longthread.models.apis.base import Api, reasoning_wish, tool_choice
from longthread.models.base import Request, ToolSpec

_VERSION = "2026-10-21"
_CACHE = {"type": "ephemeral"}
_MAX_TOKENS = 16_000  # the field is required; this is within the room that the budget leaves
_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(3|[a-z]+-4(-[015]|-\d{8})?($|-\d{8}|@))")
_THINKING_BUDGETS = {"low": 2_048, "medium": 8_000, "high": 12_000}
_LEAST_THINKING = 1_024
_CHOICES = {"none": {"type": "none"}, "required": {"type": "any"}, None: None}
_DIGESTS_WITHIN = 64  # messages of the start


class MessagesApi(Api):
    name, path, call_id = "messages", "/messages", r"[\w-]+"

    def headers(self, key: str) -> dict[str, str]:
        # Anthropic's SDK sends a bearer token; other servers may know only the older header.
        older = {"x-api-key": key} if key and self.provider.name != "anthropic" else {}
        return super().headers(key) | older | {"anthropic-version": _VERSION}

    def reply_builder(self) -> MessagesReply:
        return MessagesReply()

    def fixed_fields(self) -> Json:
        settings = self.settings
        if "temperature" in settings and self.provider.name == "anthropic":
            raise ConfigError("Anthropic's API takes no temperature")
        window = settings.get("context_window", _MAX_TOKENS * 4)
        max_tokens = settings.get("max_tokens", min(_MAX_TOKENS, window // 4))
        self._thinking, self._output_config = self._reasoning(max_tokens)
        return {"max_tokens": max_tokens, "temperature": settings.get("temperature")}

    def fields(self, request: Request) -> Json:
        thinking, choice = self._thinking, tool_choice(request)
        kind = thinking and thinking["type"]
        if kind == "enabled" and not self._turn_began_with_thinking(request.messages):
            thinking = None
        elif kind in ("enabled", "adaptive") and choice == "required":
            choice = None  # a call cannot be forced on a model that thinks
        output_config = self._output_config
        if request.output and request.output.schema:
            output_config = output_config | {
                "format": {"type": "json_schema", "schema": request.output.schema}
            }
        system = [block for m in _system(request.messages) for block in anthropic.blocks_of(m)]
        return {
            "thinking": thinking,
            "output_config": output_config or None,
            "tool_choice": _CHOICES[choice],
            "stream": request.stream or None,
            "cache_control": _CACHE,  # marks the end of each request
            "system": _cached(system) or None,
        }

    def tool(self, spec: ToolSpec) -> Json:
        return {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}

    def encode_message(self, message: Message) -> bytes:
        blocks = anthropic.blocks_of(message)
        return to_json(
            blocks[0] if message.role == "tool" else {"role": message.role, "content": blocks}
        )

    def encode_stretch(self, messages: Sequence[Message]) -> list[bytes]:
        items = super().encode_stretch(messages)
        results = {index for index, message in enumerate(messages) if message.role == "tool"}
        for index in results:  # those of one reply share a message
            if index - 1 not in results:
                items[index] = b'{"role":"user","content":[' + items[index]
            if index + 1 not in results:
                items[index] += b"]}"
        return items

    def conversation(self, messages: Sequence[Message]) -> list[bytes]:
        messages = messages[len(_system(messages)) :]
        items = super().conversation(messages)
        # Only a marked prefix can be read back, so mark those that the next compaction keeps.
        start = enumerate(messages[:_DIGESTS_WITHIN])
        digests = [index for index, message in start if isinstance(message, CompressedMessage)]
        for index in {0, *digests[-1:]}:
            blocks = _cached(anthropic.blocks_of(messages[index]))
            items[index] = to_json({"role": "user", "content": blocks})
        return items

    def _reasoning(self, max_tokens: int) -> tuple[Json | None, Json]:
        """The `thinking` and `output_config` fields."""
        wish = reasoning_wish(self.settings)
        if wish is None or "type" in wish:
            return wish, {}
        if not wish.get("enabled", True):
            return {"type": "disabled"}, {}
        effort, budget = wish.get("effort"), wish.get("budget_tokens") or wish.get("max_tokens")
        if not budget and not _BEFORE_ADAPTIVE_THINKING.search(self.model):
            output_config = {"effort": effort} if effort else {}
            return {"type": "adaptive", "display": "summarized"}, output_config
        budget = budget or min(
            _THINKING_BUDGETS.get(effort or "medium", _THINKING_BUDGETS["high"]),
            max_tokens * 3 // 4,
        )
        if not _LEAST_THINKING <= budget < max_tokens:
            raise ConfigError(
                f"thinking needs from 1,024 tokens to below max_tokens ({max_tokens:,})"
            )
        return {"type": "enabled", "budget_tokens": budget}, {}

    def _turn_began_with_thinking(self, messages: Sequence[Message]) -> bool:
        """With a thinking budget, a tool loop that lacks its first thinking must end without."""
        turn = list(takewhile(lambda message: message.role != "user", reversed(messages)))
        first = turn[-1] if turn else None
        return not isinstance(first, AIMessage) or (bool(first.signed) and self.is_own(first))


def _system(messages: Sequence[Message]) -> list[Message]:
    return list(takewhile(lambda message: message.role == "system", messages))


def _cached(blocks: list[Json]) -> list[Json]:
    return [*blocks[:-1], *(block | {"cache_control": _CACHE} for block in blocks[-1:])]
