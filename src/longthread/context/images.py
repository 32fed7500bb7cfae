"""Brings the images of a view within a model's limits."""

from __future__ import annotations

from typing import Literal

from msgspec.structs import replace

from longthread.context.entries import left_out
from longthread.messages import Json, Message
from longthread.messages.caches import MessageCache
from longthread.messages.images.limits import is_readable, within_limits
from longthread.profiles import Profile

# This holds a message with its images within the limits, or False if they already are.
_LIMITED: MessageCache[Message | Literal[False]] = MessageCache("limited images")


def limit_images(messages: list[Message], profile: Profile) -> bool:
    """Scale down the images that are too large and, if they are too many, leave out the oldest.

    Returns whether any had to change.
    """
    counts = {i: sum(map(_is_image, m.parts)) for i, m in enumerate(messages) if m.parts}
    excess = sum(counts.values()) - profile.max_images
    # Each time that more go, the cache is lost. So half of the limit goes at once, though never
    # more of the newest images than must.
    batch = max(1, profile.max_images // 2)
    newest = next(filter(None, reversed(counts.values())), 0)
    older = sum(counts.values()) - newest
    to_drop = max(excess, min(older, -(-excess // batch) * batch))
    changed = False
    for index, count in counts.items():
        key = max(0, min(count, to_drop)), profile
        if (limited := _LIMITED.get(messages[index], key)) is None:
            limited = _LIMITED.put(messages[index], _limited(messages[index], *key), key)
        if limited:
            messages[index], changed = limited, True
        to_drop -= count
    return changed


def _is_image(part: Json) -> bool:
    return part["type"] in ("image", "image_url")


def _limited(message: Message, dropped: int, profile: Profile) -> Message | Literal[False]:
    how_many = f"at most {profile.max_images}" if profile.max_images else "no"
    mark = left_out(f"this model takes {how_many} images: an image of {message.id}")
    parts = []
    for part in message.parts:
        if _is_image(part) and dropped:
            part, dropped = {"type": "text", "text": mark}, dropped - 1
        elif _is_image(part) and (profile.checks_images or is_readable(part)):
            part = within_limits(part, side=profile.max_image_side, size=profile.max_image_bytes)
        parts.append(part)
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    return tuple(parts) != message.parts and replace(message, parts=tuple(parts), content=text)
