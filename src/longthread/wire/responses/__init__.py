"""OpenAI's Responses API."""

from longthread.wire.format import Format
from longthread.wire.responses.reply import ResponsesReply
from longthread.wire.responses.request import ResponsesEncoder

FORMAT = Format(api="responses", path="/responses", request=ResponsesEncoder, reply=ResponsesReply)
