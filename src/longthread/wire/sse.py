"""Server-sent events. httpx2's own parser hides keep-alives and does not keep the bytes."""

from __future__ import annotations

import re

_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")


class EventSplitter:
    """Cuts a stream into events, each byte for byte and with the blank line that ends it.

    Attributes:
        unfinished: What has come since the last complete event.
    """

    def __init__(self) -> None:
        self.unfinished = bytearray()

    def feed(self, read: bytes) -> list[bytes]:
        """The events that a read completes."""
        if not self.unfinished and read.endswith(b"\n\n") and b"\r" not in read:  # the usual case
            *events, rest = read.split(b"\n\n")
            self.unfinished += rest
            return [event + b"\n\n" for event in events]
        buffer = self.unfinished
        searched = max(0, len(buffer) - 2)  # a blank line may have begun in the last read
        buffer += read
        ends = [found.end() for found in _BLANK_LINE.finditer(buffer, searched)]
        events = [bytes(buffer[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        del buffer[: ends[-1] if ends else 0]
        return events


def data_of(event: bytes) -> bytes:
    """The data of an event; empty for a comment, such as a keep-alive."""
    lines = event.splitlines()
    if len(lines) == 2 and event.startswith(b"data:") and not lines[1]:
        return lines[0][5:].strip()
    return b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()


def with_data(event: bytes, data: bytes) -> bytes:
    others = (line for line in event.splitlines() if line and not line.startswith(b"data:"))
    return b"\n".join([*others, b"data: %s\n\n" % data])
