"""What the mock provider is to say, and what it heard. Neither depends on the wire API."""

from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Script:
    """The answer to every user message: `calls`, one a step, and then `pieces` of text.

    Attributes:
        latency: Seconds before each reply.
        gap: Seconds between streamed events.
    """

    pieces: tuple[str, ...]
    calls: tuple[tuple[str, dict[str, Any]], ...] = ()
    latency: float = 0
    gap: float = 0


class Heard(NamedTuple):
    """One request. Its `fingerprint` covers the messages and tool names, however spelled."""

    fingerprint: int
    messages: int
    tokens: int
