"""Each API's reply, assembled from a stream of events or from one whole body."""

from longthread.messages.replies.anthropic import MessagesReply
from longthread.messages.replies.base import ReplyBuilder, ReplyError
from longthread.messages.replies.chat import ChatReply
from longthread.messages.replies.responses import ResponsesReply

__all__ = ["ChatReply", "MessagesReply", "ReplyBuilder", "ReplyError", "ResponsesReply"]
