"""How an image is to be prepared."""

from __future__ import annotations

import sys
from typing import Annotated, Literal, TypedDict, Unpack

from msgspec import Meta

from longthread.validation import CheckedOptions, Default, PositiveInt

Format = Literal["jpeg", "png", "webp"]
Detail = Literal["auto", "low", "high"]
_Factor = Annotated[
    float, Meta(ge=0, le=sys.float_info.max, description="a factor of 0 or more"), Default(1.0)
]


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
