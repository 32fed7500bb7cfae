"""A reply of Chat Completions."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longthread.encoding import to_json, well_formed
from longthread.messages.parts import Json
from longthread.messages.values import AIMessage, AIMessageChunk, ToolCall
from longthread.wire.chat.dicts import is_prefix_bound, usage_from
from longthread.wire.chat.think_tags import ThinkTags
from longthread.wire.reply import ReplyBuilder, ReplyError, decoder, joined_arguments


class _Function(Struct):
    name: str | None = None
    arguments: str | Json | None = None


class _Call(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _Delta(Struct):
    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_Call] | None = None
    extra_content: Json | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _Body(Struct):
    """A chunk or a whole reply; the two differ only in `delta` against `message`."""

    choices: list[_Choice] | None = None
    usage: Json | None = None
    error: Any = None
    message: Any = None  # set by the servers whose errors are flat

    @property
    def failure(self) -> Any:
        if not self.choices:
            return self.error or self.message
        choice = self.choices[0]
        failed = choice.finish_reason == "error" and "the model stopped with an error"
        return self.error or choice.error or failed


_decode = decoder(_Body)


class _OpenCall:
    def __init__(self, id: str, index: int | None) -> None:
        self.id, self.index = id, index
        self.name = ""
        self.arguments: list[str] = []
        self.extra: Json = {}


class ChatReply(ReplyBuilder):
    def __init__(self, **options: bool) -> None:
        super().__init__(**options)
        self._tags = ThinkTags(self.starts_in_thinking)
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._thinking_field: str | None = None
        self._details: list[Json] = []
        self._detail_pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._calls: list[_OpenCall] = []
        self._call_at: dict[int | None, _OpenCall] = {}
        self._extra: Json = {}
        self._usage: Json = {}
        self._refused = False

    def add(self, data: bytes) -> AIMessageChunk | None:
        body = _decode(data)
        if failure := body.failure:
            raise ReplyError(failure)
        if body.usage:
            self._usage = body.usage
        if not body.choices:
            # Some servers, such as Snowflake's, end a stream properly and never give a reason.
            if data.strip() == b"[DONE]" and not self.finish_reason and (self._calls or self._text):
                self.finish_reason = "tool_calls" if self._calls else "stop"
            return None
        choice = body.choices[0]
        if choice.finish_reason or choice.message:
            self.finish_reason = choice.finish_reason or "stop"
        delta = choice.delta or choice.message
        return self._add_delta(delta, complete=choice.delta is None) if delta else None

    def _add_delta(self, delta: _Delta, *, complete: bool) -> AIMessageChunk | None:
        if delta.tool_calls:
            for place, call in enumerate(delta.tool_calls):
                self._add_call(call, place if complete else call.index, complete=complete)
        if delta.reasoning_details:
            for detail in delta.reasoning_details:
                self._add_detail(detail)
        if delta.extra_content:
            self._extra["extra_content"] = delta.extra_content
        if delta.refusal:
            self._refused = True
        text, thinking = delta.content or delta.refusal or "", delta.reasoning_content or ""
        if thinking:
            self._thinking_field = "reasoning_content"
        elif thinking := delta.reasoning or "":
            self._thinking_field = "reasoning"
        if isinstance(text, list):
            if thoughts := [part for p in text for part in p.get("thinking", ())]:
                thinking, self._thinking_field = thinking + _text_of(thoughts), "content"
            text = _text_of(text)
        if text and self._tags.watching:
            text, tagged = self._tags.split(text)
            thinking += tagged
        return self._chunk(text, thinking)

    def flush(self) -> AIMessageChunk | None:
        """What was held back because it could have been the start of a tag."""
        return self._chunk(*self._tags.flush())

    def _chunk(self, text: str, thinking: str) -> AIMessageChunk | None:
        if text:
            self._text.append(text)
        if thinking:
            self._thinking.append(thinking)
        return AIMessageChunk(text, thinking) if text or thinking else None

    def _add_call(self, delta: _Call, index: int | None, *, complete: bool) -> None:
        # Indexes may be missing or all zero, and ids blank or repeated: see what really changes.
        function = delta.function or _Function()
        call = self._call_at.get(index)
        if call is None and not delta.id and not function.name:
            call = self._calls[-1] if self._calls else None
        if (
            call is None
            or complete
            or (delta.id and call.id and delta.id != call.id)
            or (function.name and call.name and _is_complete(call))
        ):
            call = _OpenCall(delta.id or "", index)
            self._calls.append(call)
        self._call_at[index] = call
        call.id, call.name = call.id or delta.id or "", call.name or function.name or ""
        if isinstance(function.arguments, dict):
            call.arguments.append(to_json(function.arguments).decode())
        elif function.arguments:
            call.arguments.append(function.arguments)
        if delta.extra_content:
            call.extra["extra_content"] = delta.extra_content

    def _add_detail(self, detail: Json) -> None:
        last = self._details[-1] if self._details else {}
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not same_block or "data" in detail or last.get("signature"):
            self._details.append(detail)
            return
        for key, value in detail.items():
            if value and key in ("text", "summary"):
                self._detail_pieces[len(self._details) - 1, key].append(value)
            elif value:
                last[key] = value

    def build(self, **origin: Any) -> AIMessage:
        thinking = well_formed("".join(self._thinking))
        calls = _without_repeats(self._calls)
        if calls and self.finish_reason == "length" and not calls[-1].raw:
            calls[-1] = ToolCall(calls[-1].name, id=calls[-1].id, raw="{")  # cut before it began
        for (index, key), pieces in self._detail_pieces.items():
            self._details[index][key] = (self._details[index].get(key) or "") + "".join(pieces)
        bound = is_prefix_bound(self._details)
        items: tuple[Json, ...] = ()
        if self._thinking_field == "content":  # Mistral's, which goes back as a part of the content
            items = ({"type": "thinking", "thinking": [{"type": "text", "text": thinking}]},)
        elif self._details and not bound:
            self._extra["reasoning_details"] = self._details
        elif calls and self._thinking_field and not bound:
            self._extra[self._thinking_field] = thinking
        return AIMessage(
            well_formed("".join(self._text)),
            tool_calls=tuple(calls),
            reasoning=thinking,
            signed=tuple(self._details) if bound else (),
            items=items,
            finish_reason="refusal" if self._refused else self.finish_reason,
            usage=usage_from(self._usage),
            extra=self._extra,
            **{"billed": self._billed(), **origin},
        )

    def _billed(self) -> float | None:
        costs = [self._usage.get("cost")]
        if self._usage.get("is_byok"):  # then OpenRouter's `cost` is only its fee
            costs.append((self._usage.get("cost_details") or {}).get("upstream_inference_cost"))
        known = [cost for cost in costs if isinstance(cost, int | float)]
        return float(sum(known)) if known == costs else None


def _without_repeats(streamed: list[_OpenCall]) -> list[ToolCall]:
    """A call that comes again under the same id and index is one call, if nothing else differs."""
    calls: list[ToolCall] = []
    places: dict[tuple[str, int | None, str], int] = {}
    for piece in streamed:
        call = ToolCall.parse(piece.name, joined_arguments(piece.arguments), piece.id, piece.extra)
        key = piece.id, piece.index, piece.name
        earlier = calls[places[key]] if piece.id and key in places else None
        if earlier and (earlier.args == call.args or not (earlier.args and call.args)):
            fuller = call if call.args else earlier
            calls[places[key]] = replace(fuller, extra=earlier.extra | call.extra)
        else:
            places[key] = len(calls)
            calls.append(call)
    return calls


def _is_complete(call: _OpenCall) -> bool:
    if not call.arguments or not call.arguments[-1].rstrip().endswith("}"):
        return False
    return not ToolCall.parse("", "".join(call.arguments), "").malformed


def _text_of(parts: list[Json]) -> str:
    return "".join(part.get("text") or "" for part in parts)
