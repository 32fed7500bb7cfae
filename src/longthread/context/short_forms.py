"""Makes shorter forms of a single message. `shorten.py` decides which messages need one."""

from __future__ import annotations

from bisect import bisect

from msgspec.structs import replace

from longthread.context.entries import left_out
from longthread.context.excerpts.excerpt import excerpt
from longthread.context.excerpts.pieces import MAX_CHARS_PER_TOKEN, argument_texts
from longthread.context.excerpts.reuse import Focus
from longthread.messages import AIMessage, Message, TokenCalculator, ToolCall

# An argument keeps at least this many characters, since a mark in its place would be no shorter.
_MIN_ARGUMENT_CHARS = 16
# Attachments stay only if they leave this share of the room to the text, or all that it needs.
_MIN_TEXT_SHARE = 1 / 4


def shortened(message: Message, tokens: int, counter: TokenCalculator, focus: Focus) -> Message:
    """The fullest form of a message that is within `tokens`, or else its stub."""
    form: Message
    if isinstance(message, AIMessage) and message.tool_calls:
        widths = range(
            _MIN_ARGUMENT_CHARS, max(_MIN_ARGUMENT_CHARS + 1, tokens * MAX_CHARS_PER_TOKEN)
        )
        fitting = bisect(widths, tokens, key=lambda w: counter.count_message(_clipped(message, w)))
        form = _clipped(message, widths[max(0, fitting - 1)])
    else:
        text_room = tokens - counter.count_message(message.with_text(""))
        keep_media = text_room >= min(
            int(tokens * _MIN_TEXT_SHARE), counter.count_tokens(message.content)
        )
        loses_media = message.media and not keep_media
        mark = left_out(f"attachments of {message.id}") + "\n" if loses_media else ""
        text_room = tokens - counter.count_message(message.with_text(mark, keep_media=keep_media))
        text = mark + excerpt(message, text_room, counter, focus)
        form = message.with_text(text, keep_media=keep_media)
    return form if counter.count_message(form) <= tokens else stub_of(message)


def _clipped(reply: AIMessage, width: int) -> AIMessage:
    """A reply whose text and arguments each have at most `width` characters."""

    def clip(text: str) -> str:
        return text if len(text) <= width else f"{text[:width]}[… rest of {reply.id} left out]"

    def clip_call(call: ToolCall) -> ToolCall:
        if len(call.arguments) <= width or call.malformed:
            return call
        long = {key: clip(text) for key, text in argument_texts(call).items() if len(text) > width}
        args = call.args | long
        return replace(call, args=args, raw=None)

    return _with_calls(reply, clip(reply.content), tuple(map(clip_call, reply.tool_calls)))


def stub_of(message: Message) -> Message:
    """The least that can take a message's place: a mark with its id, and its calls' names."""
    mark = left_out(message.id)
    if isinstance(message, AIMessage):
        calls = tuple(replace(call, args={}, raw=None) for call in message.tool_calls)
        return _with_calls(message, mark, calls)
    return message.with_text(mark, keep_media=False)


def _with_calls(reply: AIMessage, text: str, calls: tuple[ToolCall, ...]) -> AIMessage:
    """The reply with this text and these calls, and without its thinking, which may be large."""
    calls = tuple(replace(call, extra={}) for call in calls) if reply.usage.output_tokens else calls
    return AIMessage(
        text, id=reply.id, name=reply.name, tool_calls=calls, model=reply.model, api=reply.api
    )
