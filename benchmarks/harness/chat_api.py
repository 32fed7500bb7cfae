"""The provider's side of OpenAI's Chat Completions."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from benchmarks.harness.script import Heard, Script

Json = dict[str, Any]

BYTES_PER_TOKEN = 4
_ENVELOPE = {
    "id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG",
    "created": 1_750_000_000,
    "model": "gpt-4.1-2025-04-14",
    "service_tier": "default",
    "system_fingerprint": "fp_fc9f1d7035",
}


def answer(body: bytes, script: Script) -> tuple[Heard, bytes | list[bytes]]:
    """What was asked, and the reply: a whole body, or the data of each event."""
    request = msgspec.json.decode(body)
    heard = Heard(_fingerprint(request), len(request["messages"]), len(body) // BYTES_PER_TOKEN)
    message = _next_message(request["messages"][-1], script)
    written = len(message["content"] or str(message["tool_calls"])) // BYTES_PER_TOKEN
    usage = {
        "prompt_tokens": heard.tokens,
        "completion_tokens": written,
        "total_tokens": heard.tokens + written,
        "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0},
    }
    finish = "tool_calls" if "tool_calls" in message else "stop"
    if request.get("stream"):
        return heard, list(_events(message, script, finish, usage))
    return heard, _encode("chat.completion", [_choice(finish, message=message)], usage)


def _next_message(last: Json, script: Script) -> Json:
    # The step is in the call's id, because a compacted history cannot be counted.
    step = int(last["tool_call_id"].removeprefix("call_")) + 1 if last["role"] == "tool" else 0
    if step >= len(script.calls):
        return {"role": "assistant", "content": "".join(script.pieces)}
    name, arguments = script.calls[step]
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{step:024}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _events(message: Json, script: Script, finish: str, usage: Json) -> Iterator[bytes]:
    kind = "chat.completion.chunk"
    calls = [{"tool_calls": [{"index": 0, **call}]} for call in message.get("tool_calls", ())]
    deltas = calls or [{"content": piece} for piece in script.pieces]
    for delta in ({"role": "assistant", "content": ""}, *deltas):
        yield _encode(kind, [_choice(None, delta=delta)])
    yield _encode(kind, [_choice(finish, delta={})])
    yield _encode(kind, [], usage)
    yield b"[DONE]"


def _choice(finish: str | None, **content: Json) -> Json:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish}


def _encode(kind: str, choices: list[Json], usage: Json | None = None) -> bytes:
    return msgspec.json.encode({**_ENVELOPE, "object": kind, "choices": choices, "usage": usage})


def _fingerprint(request: Json) -> int:
    # Longthread offers `recall` as well, and bears the cost.
    tools = {tool["function"]["name"] for tool in request.get("tools", ())} - {"recall"}
    return zlib.crc32(msgspec.json.encode([sorted(tools), *map(_meaning, request["messages"])]))


def _meaning(message: Json) -> tuple[Any, ...]:
    role = "system" if message["role"] == "developer" else message["role"]
    calls = [
        (call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in message.get("tool_calls") or ()
    ]
    return role, message.get("content") or "", message.get("tool_call_id"), calls
