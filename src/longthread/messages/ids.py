"""Ids for messages and calls. A message's is short, since views show it to the model."""

from __future__ import annotations

import hashlib
import os

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
# It shares no factor with the number of ids, so places get distinct ids that look nothing alike.
_STRIDE = 417_790_973
# More places than any conversation has, so that the parts of one place meet no other place.
_PART_STRIDE = 1_300_021


def _short_id(number: int) -> str:
    """Two letters and six digits: 676 million ids, at about three tokens each."""
    letters, digits = divmod(number, 1_000_000)
    return f"{_LETTERS[letters // 26 % 26]}{_LETTERS[letters % 26]}{digits:06}"


def new_id() -> str:
    return _short_id(int.from_bytes(os.urandom(6)))


def id_at(index: int, part: int = 0) -> str:
    """The id of a place in a conversation. A stride keeps them distinct and far apart."""
    return _short_id((1 + index + part * _PART_STRIDE) * _STRIDE)


def derived_id(*sources: str) -> str:
    """An id that is the same wherever and whenever its sources are."""
    digest = hashlib.blake2b("\0".join(sources).encode(errors="replace"), digest_size=6).digest()
    return _short_id(int.from_bytes(digest))


def new_call_id() -> str:
    return f"call_{os.urandom(8).hex()}"
