"""The spans of agent turns and model calls. While tracing is off, each adds one check."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING

from longthread import runtime, tracing
from longthread.messages import (
    AIMessage,
    AIMessageChunk,
    Message,
    Request,
    StreamEvent,
    ToolMessage,
)
from longthread.messages.values import calls_of
from longthread.models import Model

if TYPE_CHECKING:
    from longthread.agent.run import Run

Parts = AsyncGenerator[AIMessageChunk | AIMessage, None]
Events = AsyncGenerator[StreamEvent, None]

# Recording every message of every request would make a trace grow with the square of a thread.
_NEWEST_MESSAGES = 12


def turn(run: Run, events: Events) -> Events:
    return _turn(run, events) if tracing.enabled() else events


def generate(model: Model, request: Request) -> Parts:
    parts = runtime.looped(model.generate(request), lambda _: True)
    return _generate(model, request, parts) if tracing.enabled() else parts


@runtime.loop_free
async def _turn(run: Run, events: Events) -> Events:
    from longthread.tracing.spans import Span

    async def recorded() -> Events:
        async with aclosing(events):
            async for event in events:
                yield event
        span.output(run.reply.content)

    span = Span("turn", "AGENT", run.thread[-1].content if run.thread else None)
    async with aclosing(span.over(recorded())) as spanned:
        async for event in spanned:
            yield event


async def _generate(model: Model, request: Request, generated: Parts) -> Parts:
    from longthread.tracing.spans import Span

    span = Span(model.name, "LLM")
    span.facts |= {
        "llm.model_name": model.name,
        "llm.provider": model.provider or None,
        "longthread.messages": len(request.messages),
    }
    for index, message in enumerate(request.messages[-_NEWEST_MESSAGES:]):
        span.content(_message(f"llm.input_messages.{index}", message))
    async with aclosing(span.over(generated)) as parts:
        async for part in parts:
            if isinstance(part, AIMessage):
                span.content(_message("llm.output_messages.0", part))
                span.output(part.content)
                span.facts |= _bill(part)
            yield part


def _message(prefix: str, message: Message) -> dict[str, object]:
    fields: dict[str, object] = {"role": message.role, "content": message.content}
    if isinstance(message, ToolMessage):
        fields["tool_call_id"] = message.tool_call_id
    for index, call in enumerate(calls_of(message)):
        key = f"tool_calls.{index}.tool_call"
        fields[f"{key}.id"] = call.id
        fields[f"{key}.function.name"] = call.name
        fields[f"{key}.function.arguments"] = call.raw or call.args
    return {f"{prefix}.message.{key}": value for key, value in fields.items()}


def _bill(reply: AIMessage) -> dict[str, object]:
    usage = reply.usage
    return {
        "llm.token_count.prompt": usage.input_tokens,
        "llm.token_count.completion": usage.output_tokens,
        "llm.token_count.total": usage.total_tokens,
        "llm.token_count.prompt_details.cache_read": usage.cached_tokens,
        "llm.token_count.prompt_details.cache_write": usage.cache_write_tokens,
        "llm.token_count.completion_details.reasoning": usage.reasoning_tokens,
        "llm.cost.total": reply.cost,
        "llm.finish_reason": reply.finish_reason,
    }
