"""OpenAI's Chat Completions, and the servers that copy it."""

from longthread.wire.chat.dicts import CODEC
from longthread.wire.chat.reply import ChatReply
from longthread.wire.chat.reply_filter import ChatFilter
from longthread.wire.chat.request import ChatEncoder
from longthread.wire.format import Format

FORMAT = Format(
    api="chat",
    path="/chat/completions",
    request=ChatEncoder,
    reply=ChatReply,
    dicts=CODEC,
    reply_filter=ChatFilter,
)
