"""Keeps the images of a request within what a provider takes.

One image that a provider refuses stays in the thread, and fails every later request too.
"""

from __future__ import annotations

import base64
import io

from longthread.messages.parts import Json, image_of

# Enough base64 for the size of nearly any image. Only long metadata puts it further in.
_HEADER_CHARS = 2**16


def is_readable(part: Json) -> bool:
    """False for an image whose size cannot be read from its data."""
    url = (image_of(part) or {}).get("url")
    is_inline = isinstance(url, str) and url.startswith("data:")
    return not is_inline or dimensions(str(url).partition(",")[2]) is not None


def within_limits(part: Json, *, side: int, size: int) -> Json:
    """The content part itself, or a smaller copy of its image, or text that says why it is missing.

    The same arguments give the same bytes, so the cache holds. Making a copy is slow: keep it.
    Other parts, and images at a web address, are returned as they are.

    Args:
        part: An image in OpenAI's form or Anthropic's. A copy has the same form.
        side: The longest side, in pixels.
        size: The longest the data may be in base64, which is how providers measure it.
    """
    url = (image_of(part) or {}).get("url")
    if not isinstance(url, str) or not url.startswith("data:"):
        return part
    encoded = url.partition(",")[2]
    measured = dimensions(encoded)
    if measured and max(measured) <= side and len(encoded) <= size:
        return part
    try:
        from longthread.messages.images import pixels

        kind, data = pixels.shrink(base64.b64decode(encoded), side, size // 4 * 3)
    except ModuleNotFoundError:
        return _missing(
            "it is too large, and scaling it down needs pip install 'longthread[images]'"
            if measured
            else "it is not a readable image"
        )
    except (OSError, ValueError) as error:
        return _missing(str(error))
    return _with_data(part, f"image/{kind}", base64.b64encode(data).decode())


def dimensions(encoded: str) -> tuple[int, int] | None:
    """The width and height of an image in base64, read from its header."""
    import imagesize

    for start in (encoded[:_HEADER_CHARS], encoded):
        try:
            width, height = imagesize.get(io.BytesIO(base64.b64decode(start)))
        except ValueError:
            continue
        if min(width, height) > 0:
            return int(width), int(height)
    return None


def _with_data(part: Json, media_type: str, data: str) -> Json:
    if part["type"] == "image":
        return {**part, "source": {"type": "base64", "media_type": media_type, "data": data}}
    image = {**(image_of(part) or {}), "url": f"data:{media_type};base64,{data}"}
    return {**part, "image_url": image}


def _missing(reason: str) -> Json:
    return {"type": "text", "text": f"[An image cannot be shown here: {reason}]"}
