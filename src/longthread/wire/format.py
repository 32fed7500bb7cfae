"""Everything that is particular to one API, in one object."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from longthread.messages import AIMessage, Json, Message
from longthread.wire.reply import ReplyBuilder
from longthread.wire.reply_filter import ReplyFilter
from longthread.wire.request import RequestEncoder


class DictCodec(Struct, frozen=True, kw_only=True):
    """Converts between messages and the dicts that the API's own SDK takes.

    Attributes:
        name: What users pass as `format=`.
        decode: The messages in one dict, with ids from the iterator. Raises MessageError.
        recognises: Whether saved messages, and any body around them, are unmistakably its own.
        system_field: The field of a request that holds the system text, if it is not a message.
    """

    name: str
    decode: Callable[[Json, Iterator[str]], list[Message]]
    encode: Callable[[Iterable[Message]], list[Json]]
    recognises: Callable[[list[Json], Json], bool]
    system_field: str | None = None


class Format(Struct, frozen=True, kw_only=True):
    """
    Attributes:
        api: What users pass as `api=`.
        path: Where requests go, below the base URL.
        other_paths: Its other POST endpoints, which the proxy passes on as they are.
        adds_version: Its SDK takes the base URL without "/v1", so users may too.
        dicts: None if its conversations cannot be read from dicts.
        reply_filter: None if the proxy does not serve it.
        join_paused: Makes one reply of the parts of a turn that the provider paused.
    """

    api: str
    path: str
    request: type[RequestEncoder]
    reply: type[ReplyBuilder]
    other_paths: tuple[str, ...] = ()
    adds_version: bool = False
    dicts: DictCodec | None = None
    reply_filter: type[ReplyFilter] | None = None
    join_paused: Callable[[list[AIMessage]], AIMessage] | None = None
