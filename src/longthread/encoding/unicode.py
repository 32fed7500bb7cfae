"""Text that holds half of a surrogate pair, which Python allows and UTF-8 does not."""

from __future__ import annotations

from typing import Any


def well_formed(text: str) -> str:
    """The text with split surrogate pairs joined and lone halves replaced by U+FFFD."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def well_formed_data(value: Any) -> Any:
    """`well_formed` for every string in JSON-like data."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {well_formed_data(key): well_formed_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(well_formed_data, value))
    return value


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else len(exact_bytes(text))


def exact_bytes(text: str) -> bytes:
    """UTF-8 from which `exact_text` gives back even broken text."""
    return text.encode(errors="surrogatepass")


def exact_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
