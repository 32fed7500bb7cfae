"""The parts of a message's content, such as text and images, which stay the dicts they came as."""

from __future__ import annotations

from typing import Any

from longthread.errors import MessageError

Json = dict[str, Any]


def checked_part(part: object, index: int) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not isinstance(part, dict) or not isinstance(part.get("type"), str):
        raise MessageError(f"content[{index}] must be text or a dict with a 'type'")
    if part["type"] == "text" and not isinstance(part.get("text"), str):
        raise MessageError(f"content[{index}].text must be text")
    if part["type"] == "image_url":
        image = image_of(part)
        if not isinstance(image and image.get("url"), str):
            raise MessageError(f"content[{index}].image_url.url must be text")
    return dict(part)


def image_of(part: Json) -> Json | None:
    """The `url`, and any `detail`, of an image in either of the forms that users write."""
    match part:
        case {"type": "image_url", "image_url": dict(image)}:
            return image
        case {"type": "image_url", "image_url": url} | {"type": "image", "source": {"url": url}}:
            return {"url": url}
        case {"type": "image", "source": {"media_type": kind, "data": data}}:
            return {"url": f"data:{kind};base64,{data}"}
    return None
