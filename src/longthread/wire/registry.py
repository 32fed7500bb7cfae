"""The formats that Longthread speaks. To add one, write its folder and list it here."""

from __future__ import annotations

from longthread.errors import ConfigError
from longthread.wire import anthropic, chat, responses
from longthread.wire.format import DictCodec, Format

FORMATS = (chat.FORMAT, responses.FORMAT, anthropic.FORMAT)

BY_DICT_NAME = {format.dicts.name: format for format in FORMATS if format.dicts}


def format_for_api(api: str) -> Format:
    for format in FORMATS:
        if format.api == api:
            return format
    raise ConfigError(f"api must be one of {', '.join(f.api for f in FORMATS)}, not {api!r}")


def format_for_dicts(name: str) -> Format:
    if name not in BY_DICT_NAME:
        raise ConfigError(f"format must be one of {', '.join(BY_DICT_NAME)}, not {name!r}")
    return BY_DICT_NAME[name]


def codec_named(name: str) -> DictCodec:
    codec = format_for_dicts(name).dicts
    assert codec
    return codec
