"""Read a model's context length from its GGUF header.

`gguf.GGUFReader` would first decode the whole vocabulary, which takes seconds.
"""

import os
import struct
from pathlib import Path
from typing import BinaryIO

from longthread.errors import ConfigError

_STRING, _ARRAY, _UINT32, _UINT64 = 8, 9, 4, 10
_NUMBER_SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
_MAX_KEY_SIZE = 65_535


def trained_window(path: Path) -> int:
    """Return the context length, in tokens, that the model was trained for."""
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ConfigError(f"{path} is not a GGUF file")
        try:
            _version, _tensors, fields = struct.unpack("<IQQ", file.read(20))
            for _ in range(fields):
                key = file.read(min(_integer(file, "<Q"), _MAX_KEY_SIZE))
                kind = _integer(file, "<I")
                if key.partition(b".")[2] == b"context_length":
                    return _integer(file, {_UINT32: "<I", _UINT64: "<Q"}[kind])
                _skip(file, kind)
        except (struct.error, KeyError, ValueError):
            raise ConfigError(f"{path} is damaged: its GGUF header cannot be read") from None
    raise ConfigError(f"{path} is not a language model: it states no context length")


def _integer(file: BinaryIO, layout: str) -> int:
    return int(struct.unpack(layout, file.read(struct.calcsize(layout)))[0])


def _skip(file: BinaryIO, kind: int, count: int = 1) -> None:
    if kind == _STRING:
        for _ in range(count):
            file.seek(_integer(file, "<Q"), os.SEEK_CUR)
    elif kind == _ARRAY:
        for _ in range(count):
            _skip(file, kind=_integer(file, "<I"), count=_integer(file, "<Q"))
    else:
        file.seek(_NUMBER_SIZES[kind] * count, os.SEEK_CUR)
