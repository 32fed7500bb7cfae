"""Anthropic's Messages API."""

from longthread.wire.anthropic.dicts import CODEC
from longthread.wire.anthropic.reply import MessagesReply, join_paused
from longthread.wire.anthropic.reply_filter import MessagesFilter
from longthread.wire.anthropic.request import MessagesEncoder
from longthread.wire.format import Format

FORMAT = Format(
    api="messages",
    path="/messages",
    request=MessagesEncoder,
    reply=MessagesReply,
    other_paths=("/messages/count_tokens",),
    adds_version=True,
    dicts=CODEC,
    reply_filter=MessagesFilter,
    join_paused=join_paused,
)
