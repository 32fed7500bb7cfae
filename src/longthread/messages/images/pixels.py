"""Makes a picture upright, small and free of metadata, with Pillow."""

from __future__ import annotations

import io
import math

from PIL import Image, ImageEnhance, ImageOps, ImageStat, UnidentifiedImageError

from longthread.messages.images.options import Format, ImageAttach

Picture = Image.Image

# Pillow knows more, but hands some of them to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_MOST_PIXELS = 80_000_000  # above any common camera's, and about 300 MB once decoded
_USUAL_SIZE = 2_000  # Anthropic refuses a longer side once a request has over 20 images
_SHRINK_STEP = 0.75  # of a side, so each try at a size in bytes has about half the pixels
_NEARLY_WHITE = 230  # of 255; a brighter drawing would vanish on a white background
_GAP = 2  # a quick reduction stops at this many times the size wanted, and a careful one follows


def decode(data: bytes, config: ImageAttach) -> Picture:
    """Raises OSError or ValueError."""
    too_large = ValueError(f"it has over {_MOST_PIXELS:,} pixels")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > _MOST_PIXELS:
            raise too_large
        # A JPEG can be decoded at a fraction of its size. EXIF may yet turn it on its side.
        width, height = image.size
        needed = _GAP * max(*_fitted(width, height, config), *_fitted(height, width, config))
        scale = needed / max(width, height)
        image.draft(None, (math.ceil(width * scale), math.ceil(height * scale)))
        image.load()
    except UnidentifiedImageError:
        raise ValueError(f"it is not an image in any of {', '.join(_FORMATS)}") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except SyntaxError as error:  # Pillow's word for a broken file
        raise ValueError(error.msg) from None
    return image


def encode(image: Picture, config: ImageAttach) -> bytes:
    """`image` itself is left as it is."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # converting would clip it to white
        image = image.convert("I").point(lambda level: level / 257)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image = image.resize(_fitted(*image.size, config), Image.Resampling.LANCZOS, reducing_gap=_GAP)
    for enhancer, factor in (
        (ImageEnhance.Brightness, config.brightness),
        (ImageEnhance.Contrast, config.contrast),
        (ImageEnhance.Color, config.saturation),
    ):
        if factor != 1:
            image = enhancer(image).enhance(factor)
    if image.mode == "RGBA" and config.format == "jpeg":
        image = _flattened(image)
    image.info = {}  # Pillow would write some of it back
    encoded = io.BytesIO()
    image.save(encoded, config.format, quality=config.quality)
    return encoded.getvalue()


def shrink(data: bytes, side: int, size: int) -> tuple[Format, bytes]:
    """A copy of at most `side` pixels a side and `size` bytes. Raises OSError or ValueError."""
    image = decode(data, ImageAttach(max_size=side))
    # Text in a screenshot stays sharper as PNG, but pixels are given up only after that.
    kind: Format = "jpeg" if image.format in ("JPEG", "MPO") else "png"
    side = min(side, max(image.size))
    while side:
        if len(copy := encode(image, ImageAttach(max_size=side, format=kind))) <= size:
            return kind, copy
        if kind == "jpeg":
            side = int(side * _SHRINK_STEP)
        kind = "jpeg"
    raise ValueError(f"it does not fit in {size:,} bytes")


def _fitted(width: int, height: int, config: ImageAttach) -> tuple[int, int]:
    limits = [
        (config.max_size, max(width, height)),
        (config.max_width, width),
        (config.max_height, height),
        (config.max_pixels and math.sqrt(config.max_pixels), math.sqrt(width * height)),
    ]
    if not width or not height:
        raise ValueError("it has no pixels")
    scales = [limit / size for limit, size in limits if limit]
    scale = min(1, *scales or [_USUAL_SIZE / max(width, height)]) + 1e-12  # against rounding down
    return max(1, int(width * scale)), max(1, int(height * scale))


def _flattened(image: Picture) -> Picture:
    """On white, unless what is drawn would vanish there."""
    alpha = image.getchannel("A")
    is_white = ImageStat.Stat(image.convert("L"), alpha).mean[0] > _NEARLY_WHITE
    ground = Image.new("RGB", image.size, "black" if is_white else "white")
    ground.paste(image, mask=alpha)
    return ground
