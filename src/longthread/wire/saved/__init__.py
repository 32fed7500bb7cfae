"""Conversations as people save them. To read another kind, write its module and list it here."""

from __future__ import annotations

from longthread.errors import MessageError
from longthread.wire.saved import json_array, json_lines
from longthread.wire.saved.files import MOST_BYTES, Saved, json_text, values_in

__all__ = ["MOST_BYTES", "Saved", "json_text", "load"]

# Each has EXPECTED, which describes it, and `read`, which gives None for a file of another kind.
_KINDS = (json_lines, json_array)


def load(data: bytes, format: str | None = None) -> Saved:
    """Read a file's bytes. Without `format`, its fields and blocks decide.

    Raises:
        MessageError: Naming the place and the cause.
    """
    if not (values := values_in(data)):
        raise MessageError("it holds no messages")
    for kind in _KINDS:
        saved: Saved | None = kind.read(values, format)
        if saved:
            return saved
    raise MessageError(f"it must be {', or '.join(kind.EXPECTED for kind in reversed(_KINDS))}")
