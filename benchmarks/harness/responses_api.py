"""The provider's side of OpenAI's Responses API, for scripts without calls."""

import zlib
from collections.abc import Iterator

import msgspec

from benchmarks.harness.chat_api import BYTES_PER_TOKEN, Json
from benchmarks.harness.script import Heard, Script

_ITEM = {"id": "msg_67c9fdcf37fc8190ba82116e33fb28c507b8b0ad4e5eb654", "type": "message"}
_ENVELOPE = {
    "id": "resp_67c9fdcecf488190bdd9a0409de3a1ec07b8b0ad4e5eb654",
    "object": "response",
    "created_at": 1_750_000_000,
    "model": "gpt-4.1-2025-04-14",
    "error": None,
    "incomplete_details": None,
}


def answer(body: bytes, script: Script) -> tuple[Heard, bytes | list[bytes]]:
    request = msgspec.json.decode(body)
    heard = Heard(zlib.crc32(body), len(request["input"]), len(body) // BYTES_PER_TOKEN)
    part = {"type": "output_text", "text": "".join(script.pieces), "annotations": []}
    item = {**_ITEM, "role": "assistant", "status": "completed", "content": [part]}
    response = {
        **_ENVELOPE,
        "status": "completed",
        "output": [item],
        "tools": request.get("tools", []),  # which OpenAI echoes
        "usage": {
            "input_tokens": heard.tokens,
            "output_tokens": len(script.pieces),
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    if not request.get("stream"):
        return heard, msgspec.json.encode(response)
    return heard, [
        msgspec.json.encode({"type": f"response.{kind}", "sequence_number": number, **fields})
        for number, (kind, fields) in enumerate(_events(response, script))
    ]


def _events(response: Json, script: Script) -> Iterator[tuple[str, Json]]:
    (item,) = response["output"]
    (part,) = item["content"]
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    begun = {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    yield "created", begun
    yield "in_progress", begun
    yield "output_item.added", {"output_index": 0, "item": item | {"content": []}}
    yield "content_part.added", {**place, "part": part | {"text": ""}}
    for piece in script.pieces:
        yield "output_text.delta", {**place, "delta": piece, "logprobs": []}
    yield "output_text.done", {**place, "text": part["text"]}
    yield "content_part.done", {**place, "part": part}
    yield "output_item.done", {"output_index": 0, "item": item}
    yield "completed", {"response": response}
