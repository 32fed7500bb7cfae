"""Makes a content part of an image, wherever it is read from."""

from __future__ import annotations

import base64
import os
import time
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    BinaryIO,
    TypeAlias,
)

from longthread.errors import ConfigError, MessageError, needs_extra
from longthread.messages.images.options import ImageAttach, ImageOptions
from longthread.messages.parts import Json
from longthread.text import one_line

if TYPE_CHECKING:
    from PIL.Image import Image

ImageSource: TypeAlias = "str | os.PathLike[str] | bytes | BinaryIO | Image"

_LARGEST_FILE = 64 * 2**20  # above any photograph's size; a file is read whole
_FETCH_SECONDS = 30  # for the whole download, so that a slow server cannot hold the caller


def image_part(source: ImageSource, config: ImageAttach | None, options: ImageOptions) -> Json:
    """The content part for an image."""
    if config and options:
        raise ConfigError("give an ImageAttach or keyword options, not both")
    config = config or ImageAttach(**options)
    if isinstance(source, str) and _is_web(source) and not config.process_url:
        if config != ImageAttach(detail=config.detail):
            raise ConfigError(
                "a URL is passed on as it is: to change the image, set process_url=True"
            )
        url = source
    else:
        url = f"data:image/{config.format};base64,{_prepared(source, config)}"
    detail = {} if config.detail == "auto" else {"detail": config.detail}
    return {"type": "image_url", "image_url": {"url": url, **detail}}


def _prepared(source: ImageSource, config: ImageAttach) -> str:
    with needs_extra("images"):
        from longthread.messages.images import pixels
    try:
        image = (
            source if isinstance(source, pixels.Picture) else pixels.decode(_read(source), config)
        )
        return base64.b64encode(pixels.encode(image, config)).decode()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise MessageError(f"cannot attach {_label(source)}: {reason}") from None


def _read(source: object) -> bytes:
    if isinstance(source, str) and _is_web(source):
        data = _fetch(source)
    elif isinstance(source, str) and source.startswith("data:"):
        data = base64.b64decode(source.partition(",")[2])
    elif isinstance(source, str | os.PathLike):
        with Path(source).expanduser().open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    else:
        given = source.read(_LARGEST_FILE + 1) if hasattr(source, "read") else None
        if not isinstance(given, bytes):
            raise ValueError("give a path, a URL, bytes, a binary file or a Pillow image")
        data = given
    if len(data) > _LARGEST_FILE:
        raise ValueError(f"it is over {_LARGEST_FILE >> 20} MiB")
    return data


def _fetch(url: str) -> bytes:
    import httpx2

    data, deadline = bytearray(), time.monotonic() + _FETCH_SECONDS
    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=_FETCH_SECONDS) as response:
            if not response.is_success:
                raise OSError(f"HTTP {response.status_code}")
            for piece in response.iter_bytes():
                data += piece
                if len(data) > _LARGEST_FILE:
                    break
                if time.monotonic() > deadline:
                    raise OSError(f"it took over {_FETCH_SECONDS} s")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise OSError(str(error) or type(error).__name__) from None
    return bytes(data)


def _is_web(source: str) -> bool:
    return source[:8].lower().startswith(("http://", "https://"))


def _label(source: object) -> str:
    if not isinstance(source, str | os.PathLike):
        return f"this {type(source).__name__}"
    text = str(source)
    if _is_web(text):  # a password or a signed query is a key
        text = text.partition("//")[2].partition("?")[0].rpartition("@")[2]
    return repr(one_line(text, 120))
