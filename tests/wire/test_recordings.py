"""Recorded exchanges with real providers decode as their own SDKs decode them."""

import json
import random

import anthropic
import httpx2
import openai
import pytest
from checks import DATA
from openai.lib.streaming.chat import ChatCompletionStreamState
from servers import Raw

from longthread import (
    AuthenticationError,
    BadRequestError,
    ContextOverflowError,
    HumanMessage,
    ModelError,
    RateLimitError,
    Request,
)

FILES = sorted((DATA / "wire").glob("*.json"))
ERRORS = {
    "context_overflow": ContextOverflowError,
    "http_401": AuthenticationError,
    "http_429": RateLimitError,
}
HELLO = [{"role": "user", "content": "Hi"}]


def client_of(sdk, recording):
    response = httpx2.Response(
        200, headers={"content-type": recording["content_type"]}, text=recording["response"]
    )
    transport = httpx2.MockTransport(lambda request: response)
    return sdk(
        api_key="none", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport)
    )


def events_of(recording):
    lines = (line[5:] for line in recording["response"].splitlines() if line.startswith("data:"))
    return [json.loads(line) for line in lines if line.strip() != "[DONE]"]


def from_chat(recording, streamed):
    bodies = events_of(recording) if streamed else [json.loads(recording["response"])]
    deltas = [c.get("delta") or c.get("message") or {} for body in bodies for c in body["choices"]]
    text, thinking = "", ""
    for delta in deltas:
        thinking += delta.get("reasoning_content") or delta.get("reasoning") or ""
        content = delta.get("content") or ""
        for part in [{"text": content}] if isinstance(content, str) else content:
            text += part.get("text", "")
            thinking += "".join(thought["text"] for thought in part.get("thinking", ()))
    calls = [call["function"] for call in deltas[0].get("tool_calls") or ()]
    if streamed and any(delta.get("tool_calls") for delta in deltas):
        state = ChatCompletionStreamState()
        for body in bodies:
            state.handle_chunk(openai.types.chat.ChatCompletionChunk.construct(**body))
        calls = [
            dict(call.function)
            for call in state.current_completion_snapshot.choices[0].message.tool_calls
        ]
    usage = [body["usage"] for body in bodies if body.get("usage")][-1]
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
    sizes = usage["prompt_tokens"], cached, usage["total_tokens"]
    return text, thinking, [(call["name"], call["arguments"]) for call in calls], sizes


def from_responses(recording, streamed):
    with client_of(openai.OpenAI, recording) as client:
        made = client.responses.create(model="m", input="Hi", stream=streamed)
        response = list(made)[-1].response if streamed else made
    thoughts = [
        p.text
        for item in response.output
        if item.type == "reasoning"
        for p in item.content or item.summary
    ]
    calls = [
        (item.name, item.arguments) for item in response.output if item.type == "function_call"
    ]
    usage = response.usage
    sizes = usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.total_tokens
    return response.output_text, "\n\n".join(thoughts), calls, sizes


def from_messages(recording, streamed):
    with client_of(anthropic.Anthropic, recording) as client:
        if streamed:
            with client.messages.stream(model="m", max_tokens=1, messages=HELLO) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(model="m", max_tokens=1, messages=HELLO)
    text, thinking = (
        "".join(getattr(b, kind) for b in message.content if b.type == kind)
        for kind in ("text", "thinking")
    )
    calls = [(b.name, json.dumps(b.input)) for b in message.content if b.type == "tool_use"]
    usage = message.usage
    sent = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
    return text, thinking, calls, (sent, usage.cache_read_input_tokens, sent + usage.output_tokens)


def arguments(text):
    try:
        return json.loads(text) or {}  # Groq sends "null" for no arguments
    except ValueError:
        return None


def split(data, seed):
    """Whole; or at random places, inside characters too; or that with Windows' line ends."""
    data = data.replace(b"\n", b"\r\n") if seed == 2 else data
    cuts = sorted(
        random.Random(seed).sample(range(len(data)), min(len(data) // 2, 600) * bool(seed))
    )
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]


@pytest.mark.skipif(not FILES, reason="the recordings are not here")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
async def test_a_recording_decodes_however_its_bytes_are_split(server, agent, path, seed):
    recording = json.loads(path.read_text("utf-8"))
    tags, streamed = recording["tags"], "event-stream" in recording["content_type"]
    pieces = split(recording["response"].encode(), seed)
    server.respond = lambda _: Raw(pieces, recording["status"], recording["content_type"])
    model = agent("m", api=recording["api"], max_retries=0).model
    parts = model.generate(Request([HumanMessage("Hi")], stream=True))

    if "error" in tags or "midstream_error" in tags:
        with pytest.raises(ModelError) as raised:
            [part async for part in parts]
        assert type(raised.value) is next(
            (ERRORS[tag] for tag in tags if tag in ERRORS), BadRequestError
        )
        return
    *chunks, reply = [part async for part in parts]

    oracle = {"chat": from_chat, "responses": from_responses, "messages": from_messages}
    text, thinking, calls, sizes = oracle[recording["api"]](recording, streamed)
    assert reply.content == "".join(chunk.content for chunk in chunks) == text
    assert reply.reasoning == "".join(chunk.reasoning for chunk in chunks) == thinking
    assert [(c.name, None if c.malformed else c.args) for c in reply.tool_calls] == [
        (n, arguments(a)) for n, a in calls
    ]
    assert (reply.usage.input_tokens, reply.usage.cached_tokens, reply.usage.total_tokens) == sizes
    if {"signature", "redacted_thinking"} & set(tags):
        assert reply.signed or reply.items or reply.extra
