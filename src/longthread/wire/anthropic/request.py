"""Requests to the Messages API."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from longthread.encoding import to_json
from longthread.errors import ConfigError
from longthread.messages import AIMessage, Json, Message, Request, ToolSpec
from longthread.wire import cache_marks
from longthread.wire.anthropic.dicts import blocks_of
from longthread.wire.request import RequestEncoder

_VERSION = "2026-10-21"
# What an effort stands for on the models that take only a number of tokens.
_THINKING_BUDGETS = {"low": 2_048, "medium": 8_000, "high": 12_000}
_LEAST_THINKING = 1_024  # the API refuses a smaller budget
_CHOICES = {"none": {"type": "none"}, "required": {"type": "any"}, None: None}
# A longer reply may take over ten minutes, for which Anthropic demands a stream.
_LONGEST_UNSTREAMED = 21_333


class MessagesEncoder(RequestEncoder):
    call_id = r"[\w-]+"
    no_calls = _CHOICES["none"]

    def headers(self, key: str) -> dict[str, str]:
        # Anthropic's SDK sends a bearer token; other servers may know only the older header.
        older = {"x-api-key": key} if key and self.provider.name != "anthropic" else {}
        return super().headers(key) | older | {"anthropic-version": _VERSION}

    @property
    def sets_cache_marks(self) -> bool:
        return True

    def fixed_fields(self) -> Json:
        settings = self.settings
        if "temperature" in settings and self.provider.name == "anthropic":
            raise ConfigError("Anthropic's API takes no temperature")
        max_tokens = self.profile.max_output
        if window := settings.get("context_window"):
            max_tokens = min(max_tokens, window // 4)
        max_tokens = settings.get("max_tokens", max_tokens)
        self._thinking, self._output_config = self._reasoning(max_tokens)
        self._must_stream = max_tokens > _LONGEST_UNSTREAMED
        return {"max_tokens": max_tokens, "temperature": settings.get("temperature")}

    def fields(self, request: Request) -> Json:
        thinking, choice = self._thinking, self.tool_choice(request)
        has_budget = thinking and thinking["type"] == "enabled"
        if has_budget and not self._turn_began_with_thinking(request.messages):
            thinking = None
        elif self.thinking.on and choice == "required":
            choice = None  # a call cannot be forced on a model that thinks
        output_config = self._output_config
        if request.output and request.output.schema:
            output_config = output_config | {
                "format": {"type": "json_schema", "schema": request.output.schema}
            }
        mark = self._mark(request.messages)
        system = [block for m in _system(request.messages) for block in self._blocks(m)]
        return {
            "thinking": thinking,
            "output_config": output_config or None,
            "tool_choice": _CHOICES[choice],
            "stream": request.stream or self._must_stream or None,
            "cache_control": mark,  # marks the end of each request
            "system": cache_marks.marked(system, mark) or None,
        }

    @staticmethod
    def tool(spec: ToolSpec) -> Json:
        return {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}

    def encode_message(self, message: Message) -> bytes:
        blocks = blocks_of(message)
        return to_json(
            blocks[0] if message.role == "tool" else {"role": message.role, "content": blocks}
        )

    def encode_messages(self, messages: Sequence[Message]) -> list[bytes]:
        items = super().encode_messages(messages)
        results = {index for index, message in enumerate(messages) if message.role == "tool"}
        for index in results:  # those of one reply share a message
            if index - 1 not in results:
                items[index] = b'{"role":"user","content":[' + items[index]
            if index + 1 not in results:
                items[index] += b"]}"
        return items

    def conversation(self, messages: Sequence[Message]) -> list[bytes]:
        mark = self._mark(messages)
        messages = messages[len(_system(messages)) :]
        items = super().conversation(messages)
        for index in cache_marks.kept_by_compaction(messages):
            blocks = cache_marks.marked(self._blocks(messages[index]), mark)
            items[index] = to_json({"role": "user", "content": blocks})
        return items

    def _blocks(self, message: Message) -> list[Json]:
        return blocks_of(self.adapted(message))

    def _mark(self, messages: Sequence[Message]) -> Json:
        return cache_marks.mark_for(messages, self.settings.get("extra_body", {}))

    def _reasoning(self, max_tokens: int) -> tuple[Json | None, Json]:
        """The `thinking` and `output_config` fields."""
        thinking, options = self.thinking, self.thinking.options
        if not thinking.stated or "type" in options:
            return options or None, {}
        if not thinking.on:
            return {"type": self.profile.thinking_off}, {}
        effort, budget = thinking.effort, options.get("budget_tokens") or options.get("max_tokens")
        takes_budget = self.profile.thinking_budget
        if takes_budget == "never" or (takes_budget == "also" and not budget):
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
        return not isinstance(first, AIMessage) or (
            bool(first.signed) and self.is_from_this_model(first)
        )


def _system(messages: Sequence[Message]) -> list[Message]:
    return list(takewhile(lambda message: message.role == "system", messages))
