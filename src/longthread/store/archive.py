"""The file that `ChatSession.export` writes: one session, with its whole log, as JSON."""

from __future__ import annotations

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from msgspec import Meta, Struct

from longthread.encoding import exact_bytes, exact_text
from longthread.errors import StorageError
from longthread.messages import Json, Message
from longthread.store import codec
from longthread.text import one_line
from longthread.thread.log import Calibrated, Forked, Log, LogEntry
from longthread.thread.options import ThreadOptions

File = str | os.PathLike[str]

_MAX_FILE_BYTES = 2**30  # An import holds the whole file in memory.
_MAX_SCALE = 100  # A calibration that multiplies token counts by more cannot be real.
_ERROR_CHARS = 200  # An error may quote a whole value from the file.
_Time = Annotated[float, Meta(ge=0, le=10**11)]  # In seconds, and within the range of `datetime`.
# Surrogates that can be escaped. Escaping a low one after a high one would merge the two.
_SURROGATE = re.compile("[\ud800-\udbff]|(?<![\ud800-\udbff])[\udc00-\udfff]")


class Archive(Struct, kw_only=True, forbid_unknown_fields=True):
    """`log` is a list of (time, entry) pairs."""

    longthread_session: Literal[1]
    id: UUID
    project: str
    name: str
    created_at: _Time
    options: Json
    log: list[tuple[_Time, Any]]

    def encode(self) -> bytes:
        head = codec.encode(msgspec.structs.replace(self, log=[])).removesuffix(b"]}")
        data = b"%b\n%b\n]}\n" % (head, b",\n".join(map(codec.encode, self.log)))
        text = _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):x}", exact_text(data))
        return exact_bytes(text)

    def write(self, file: File) -> None:
        """Write atomically, to a file that only its owner can read."""
        data, path = self.encode(), Path(file).resolve()
        with errors_located_at(file):
            if path.exists() and not path.is_file():
                raise ValueError("not a regular file")
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                (draft := Path(folder, "draft")).touch(0o600)
                with draft.open("wb") as stream:
                    stream.write(data)
                    stream.flush()
                    os.fsync(stream.fileno())
                draft.replace(path)


def read(file: File) -> Archive:
    """Read and check a whole file. A StorageError says where any fault in it is."""
    with errors_located_at(file):
        with Path(file).open("rb") as stream:
            if os.fstat(stream.fileno()).st_size > _MAX_FILE_BYTES:
                raise ValueError("larger than 1 GiB")
            data = json.loads(stream.read(_MAX_FILE_BYTES))
        if not isinstance(data, dict) or data.get("longthread_session") is None:
            raise ValueError("not an exported Longthread session")
        if data["longthread_session"] != 1:
            raise ValueError("its format is not 1: if a newer Longthread wrote it, upgrade")
        archive = msgspec.convert(data, Archive)
    with errors_located_at(f"{file}: options"):
        ThreadOptions(**codec.decode_options(codec.encode(archive.options), {})[0])
    log = Log()
    for index, (at, fields) in enumerate(archive.log):
        with errors_located_at(f"{file}: log[{index}]"):
            archive.log[index] = at, _replay(log, fields)
    return archive


def _replay(log: Log, fields: Json) -> LogEntry:
    """Decode an entry, check that it can follow the earlier ones, and add it to the log."""
    entry, history = codec.from_builtins(fields), log.history
    if unknown := fields.keys() - {"type", *entry.__struct_encode_fields__}:
        raise ValueError(f"unknown field {min(unknown)!r}")
    match entry:
        case Message(id=id) | Forked(id=id) if id in history.messages or id in log.nodes:
            raise ValueError(f"the id {id!r} is used twice")
        case Forked() if not 0 <= entry.inherited <= len(log.nodes[entry.parent_id].entries):
            raise ValueError("it forks at a place that its parent does not have")
        case Calibrated() if not 0 < entry.scale < _MAX_SCALE:
            raise ValueError("its scale is out of range")
        case Message() if entry.parts:
            Message(list(entry.parts))  # type: ignore[arg-type]  # checks each part
    log.load([entry])
    return entry


@contextlib.contextmanager
def errors_located_at(place: object) -> Iterator[None]:
    """Turn the exceptions of bad input into a one-line StorageError that starts with `place`."""
    try:
        yield
    except RecursionError:
        raise StorageError(f"{place}: nested too deeply") from None
    except LookupError:
        raise StorageError(f"{place}: refers to something that is not there") from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        reason = getattr(error, "strerror", None) or one_line(str(error), _ERROR_CHARS)
        raise StorageError(f"{place}: {reason}") from None
