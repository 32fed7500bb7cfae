"""A session as one JSON file, with all that the database holds of it."""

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

from longthread.errors import StorageError
from longthread.messages import Json, Message
from longthread.store import codec
from longthread.text import one_line
from longthread.thread.log import Calibrated, Forked, Log, LogEntry
from longthread.thread.options import ThreadOptions

File = str | os.PathLike[str]

_LARGEST = 2**30
_Time = Annotated[float, Meta(ge=0, le=10**11)]
# Two escapes in a row would be read as one character, so the second of such halves stays raw.
_HALF = re.compile("[\ud800-\udbff]|(?<![\ud800-\udbff])[\udc00-\udfff]")


class Archive(Struct, kw_only=True, forbid_unknown_fields=True):
    """`log` holds each entry after its time."""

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
        text = _HALF.sub(lambda half: f"\\u{ord(half[0]):x}", data.decode(errors="surrogatepass"))
        return text.encode(errors="surrogatepass")

    def write(self, file: File) -> None:
        """For its owner only, and whole: a failure leaves any earlier file as it was."""
        data, path = self.encode(), Path(file).resolve()
        with blaming(file):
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
    """Raises StorageError, which names the place, unless all of the file makes a sound session."""
    with blaming(file):
        with Path(file).open("rb") as stream:
            if os.fstat(stream.fileno()).st_size > _LARGEST:
                raise ValueError("larger than 1 GiB")
            data = json.loads(stream.read(_LARGEST))
        if not isinstance(data, dict) or data.get("longthread_session") is None:
            raise ValueError("not an exported Longthread session")
        if data["longthread_session"] != 1:
            raise ValueError("its format is not 1: if a newer Longthread wrote it, upgrade")
        archive = msgspec.convert(data, Archive)
    with blaming(f"{file}: options"):
        ThreadOptions(**codec.decode_options(codec.encode(archive.options), {})[0])
    log = Log()
    for index, (at, fields) in enumerate(archive.log):
        with blaming(f"{file}: log[{index}]"):
            archive.log[index] = at, _replay(log, fields)
    return archive


def _replay(log: Log, fields: Json) -> LogEntry:
    """The entry, once it has proved to follow from those before it."""
    entry, history = codec.from_builtins(fields), log.history
    if unknown := fields.keys() - {"type", *entry.__struct_fields__}:
        raise ValueError(f"unknown field {min(unknown)!r}")
    match entry:
        case Message(id=id) | Forked(id=id) if id in history.messages or id in log.nodes:
            raise ValueError(f"the id {id!r} is used twice")
        case Forked() if not 0 <= entry.inherited <= len(log.nodes[entry.parent_id].entries):
            raise ValueError("it forks at a place that its parent does not have")
        case Calibrated() if not 0 < entry.scale < 100:
            raise ValueError("its scale is out of range")
        case Message() if entry.parts:
            Message(list(entry.parts))  # type: ignore[arg-type]  # checks each part
    log.load([entry])
    return entry


@contextlib.contextmanager
def blaming(place: object) -> Iterator[None]:
    """Turn what bad input raises into one line that names its place."""
    try:
        yield
    except RecursionError:
        raise StorageError(f"{place}: nested too deeply") from None
    except LookupError:
        raise StorageError(f"{place}: refers to something that is not there") from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        reason = getattr(error, "strerror", None) or one_line(str(error), 200)
        raise StorageError(f"{place}: {reason}") from None
