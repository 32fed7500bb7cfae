"""Server-sent events, kept byte for byte."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import httpx2

from longthread.messages import to_json
from longthread.server.guard import refusal
from longthread.text import one_line

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")


async def events_of(response: httpx2.Response) -> AsyncGenerator[list[bytes], None]:
    """The events that each read completes. If the stream breaks, half an event is not given."""
    buffer = bytearray()
    async with aclosing(response.aiter_bytes()) as reads:
        async for read in reads:
            searched = max(0, len(buffer) - 2)
            buffer += read
            ends = [found.end() for found in _BLANK_LINE.finditer(buffer, searched)]
            if ends:
                yield [bytes(buffer[a:b]) for a, b in zip([0, *ends], ends, strict=False)]
                del buffer[: ends[-1]]
    yield [bytes(buffer)]


def data_of(event: bytes) -> bytes:
    return b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:")).strip()


def with_data(event: bytes, data: bytes) -> bytes:
    others = (line for line in event.splitlines() if line and not line.startswith(b"data:"))
    return b"\n".join([*others, b"data: %s\n\n" % data])


def error_event(status: int, body: bytes) -> bytes:
    """Once a stream has begun, this is the only way left to report a failure."""
    text = body.decode(errors="replace")
    data = refusal(status, f"the upstream answered {status}: {one_line(text, 500)}").body
    with suppress(ValueError):
        if isinstance(error := json.loads(text), dict) and error.get("error"):
            data = to_json(error)
    return b"event: error\ndata: %s\n\n" % data
