"""Takes the model's `recall` calls out of replies, and joins several replies into one."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable

from longthread.messages import AIMessage, Json
from longthread.wire.reply import ReplyBuilder, ReplyError
from longthread.wire.sse import data_of, with_data


class ReplyFilter(ABC):
    """Sees each reply to one client's request, either event by event or whole.

    Args:
        name: That of the `recall` tool. With None, every call goes to the client.
    """

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._rounds = 0
        self.begin(is_last=False)

    def begin(self, *, is_last: bool) -> None:
        """Get ready for the next reply."""
        self._rounds += 1
        self._is_last, self._builder = is_last, self._new_builder()
        self._recalls = self._others = 0
        self._failed = False

    @property
    def reply(self) -> AIMessage | None:
        """The model's reply as it came, once it is complete."""
        return self._builder.build() if self._builder.finish_reason and not self._failed else None

    @property
    def goes_on(self) -> bool:
        """Whether the reply is complete and asks only for `recall`, so that another follows."""
        only_recalls = self._recalls and not self._others and not self._failed
        return bool(only_recalls and self._builder.finish_reason and not self._is_last)

    def event(self, event: bytes) -> bytes:
        """What the client gets for an event: most often the event itself."""
        data = data_of(event)
        if not self._read(data):
            return b"" if data and self.goes_on else event  # such as [DONE]
        changed = self._event(data) if self._name else data
        if changed is data:
            return event
        return with_data(event, changed) if changed else b""

    def whole(self, body: bytes) -> bytes:
        return edited(body, self._whole) if self._read(body) and self._name else body

    def _read(self, data: bytes) -> bool:
        """Whether this is a part of the reply, and not an error or something else."""
        if not data.lstrip().startswith(b"{"):
            return False
        try:
            self._builder.add(data)
        except ReplyError:
            self._failed = True
            return False
        return True

    def _is_recall(self, name: object) -> bool:
        found = self._name is not None and name == self._name
        if found:
            self._recalls += 1
        else:
            self._others += 1
        return found

    @abstractmethod
    def _new_builder(self) -> ReplyBuilder: ...

    @abstractmethod
    def _event(self, data: bytes) -> bytes:
        """The data itself, other data, or nothing."""

    @abstractmethod
    def _whole(self, body: Json) -> None: ...


def edited(data: bytes, edit: Callable[[Json], None]) -> bytes:
    """The data after an edit; the same bytes if that changed nothing."""
    value = parsed(data)
    edit(value)
    return data if value == parsed(data) else encoded(value)


def parsed(data: bytes) -> Json:
    value: Json = json.loads(data.decode(errors="replace"))
    return value


def encoded(value: Json) -> bytes:
    """Half a surrogate pair stays as it is, since the other half may be in the next event."""
    return json.dumps(value).encode()
