"""The provider's side of Anthropic's Messages API, for scripts without calls."""

import zlib
from collections.abc import Iterator

import msgspec

from benchmarks.harness.chat_api import BYTES_PER_TOKEN, Json
from benchmarks.harness.script import Heard, Script

_ENVELOPE = {"id": "msg_01XFDUDYJgAACzvnptvVoYEL", "type": "message", "role": "assistant"}


def answer(body: bytes, script: Script) -> tuple[Heard, bytes | list[bytes]]:
    request = msgspec.json.decode(body)
    messages = len(request["messages"]) + ("system" in request)
    heard = Heard(zlib.crc32(body), messages, len(body) // BYTES_PER_TOKEN)
    message = {
        **_ENVELOPE,
        "model": request["model"],
        "content": [{"type": "text", "text": "".join(script.pieces)}],
        "stop_reason": "end_turn",
        "usage": {
            "input_tokens": heard.tokens,
            "output_tokens": len(script.pieces),
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
        },
    }
    if not request.get("stream"):
        return heard, msgspec.json.encode(message)
    events = _events(message, script)
    return heard, [msgspec.json.encode({"type": kind, **fields}) for kind, fields in events]


def _events(message: Json, script: Script) -> Iterator[tuple[str, Json]]:
    yield "message_start", {"message": message | {"content": [], "stop_reason": None}}
    yield "content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}
    for piece in script.pieces:
        yield "content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": piece}}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": "end_turn"}, "usage": message["usage"]}
    yield "message_stop", {}
