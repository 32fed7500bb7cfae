"""Images in messages: their options, and reading them from wherever they are."""

from __future__ import annotations

import base64
import os
import sys
import time
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Annotated,
    BinaryIO,
    Literal,
    TypeAlias,
    TypedDict,
    Unpack,
)

from msgspec import Meta

from longthread.errors import ConfigError, MessageError, needs_extra
from longthread.messages.values import HumanMessage, Json
from longthread.text import one_line
from longthread.validation import CheckedOptions, Default, PositiveInt

if TYPE_CHECKING:
    from PIL.Image import Image

ImageSource: TypeAlias = "str | os.PathLike[str] | bytes | BinaryIO | Image"
Format = Literal["jpeg", "png", "webp"]
Detail = Literal["auto", "low", "high"]
_Factor = Annotated[
    float, Meta(ge=0, le=sys.float_info.max, description="a factor of 0 or more"), Default(1.0)
]

_LARGEST_FILE = 64 * 2**20
_FETCH_SECONDS = 30


class ImageOptions(TypedDict, total=False):
    """How an image is prepared. It keeps its proportions and is never enlarged.

    Attributes:
        max_size: The longer side in pixels; 2,000 if no limit at all is given.
        quality: From 1 to 100, for JPEG and WebP.
        detail: How closely the model looks, where the provider offers a choice.
        brightness: A factor, as are `contrast` and `saturation`.
        process_url: Download a web address and prepare it here, instead of passing it on.
    """

    max_size: PositiveInt | None
    max_width: PositiveInt | None
    max_height: PositiveInt | None
    max_pixels: PositiveInt | None
    format: Annotated[Format, Default("jpeg")]
    quality: Annotated[int, Meta(ge=1, le=100), Default(85)]
    detail: Annotated[Detail, Default("auto")]
    brightness: _Factor
    contrast: _Factor
    saturation: _Factor
    process_url: Annotated[bool, Default(False)]


class ImageAttach(CheckedOptions, declared_by=ImageOptions):
    """How an image is prepared: `ImageOptions` as a value that can be used again."""

    def __init__(self, **options: Unpack[ImageOptions]) -> None:
        super().__init__("an image", options)


def ImageMessage(
    source: ImageSource, config: ImageAttach | None = None, **options: Unpack[ImageOptions]
) -> HumanMessage:
    """A user's message that holds only an image. A tool may return one too."""
    return HumanMessage().attach(source, config, **options)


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
        from longthread.messages import pixels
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
