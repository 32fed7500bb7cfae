"""Messages as HTML for notebooks, at a size that does not grow with theirs.

All that a message says is escaped, and stands in `pre` or `code`, where MathJax leaves it alone.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

from longthread.messages.parts import Json, image_of
from longthread.text import is_blank, one_line, printable

if TYPE_CHECKING:  # the messages import this module, so it goes by their attributes
    from longthread.messages.values import Message

# A notebook stores its output, so a long thread shows only how it begins and how it ends.
_FIRST = 2
_LAST = 10
_MOST_ITEMS = 8  # of a message's calls or attachments
# The characters shown of a message on its own, and of each one in a thread.
_ALONE = 20_000
_IN_THREAD = 2_000
# A text with more characters or lines than these starts folded.
_FOLD_WIDTH = 600
_FOLD_LINES = 8
_LARGEST_IMAGE = 2_000_000  # characters of base64; a larger one would bloat the notebook
_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|webp|gif);base64,[A-Za-z0-9+/=]+")

# Only the bars have a colour, so that light and dark themes both work.
_BARS = {"user": "#3b82f6", "assistant": "#10b981", "summary": "#f59e0b", "error": "#ef4444"}
_TEXT = "margin:0;padding:0;background:none;white-space:pre-wrap;overflow-wrap:anywhere"
_QUIET = "opacity:.65;font-size:90%"


def message_html(message: Message, *, alone: bool = True) -> str:
    kind: str = "summary" if message.__struct_config__.tag == "compressed" else message.role
    if getattr(message, "is_error", False):
        kind = "error"
    facts = filter(None, [message.name, message.id, "pinned" if message.pinned else None])
    bar = f"border-left:3px solid {_BARS.get(kind, '#9ca3af')};margin:6px 0;padding:2px 10px"
    return (
        f'<div style="{bar}"><b>{kind}</b> {_remark(" · ".join(facts))}'
        f"{''.join(_body(message, alone))}</div>"
    )


def thread_html(messages: Sequence[Message]) -> str:
    """The first and the newest messages."""
    first, last = messages[:_FIRST], messages[max(_FIRST, len(messages) - _LAST) :]
    rows = [message_html(message, alone=False) for message in (*first, *last)]
    if between := len(messages) - len(rows):
        rows.insert(_FIRST, _remark(f"… {between:,} more, in thread[{_FIRST}:-{_LAST}] …"))
    title = f"Thread of {len(messages):,} message{'' if len(messages) == 1 else 's'}"
    return f"<div><b>{title}</b>{''.join(rows)}</div>"


def _body(message: Message, alone: bool) -> Iterator[str]:
    most = _ALONE if alone else _IN_THREAD
    if not is_blank(thinking := getattr(message, "reasoning", "")):
        yield _folded("thinking", thinking, most)
    if not is_blank(message.content):
        yield _text(message.content, most, may_fold=not alone)
    for part in message.media[:_MOST_ITEMS]:
        yield (alone and _image(part)) or f"<div>{_remark('[' + part['type'] + ']')}</div>"
    calls = getattr(message, "tool_calls", ())
    for call in calls[:_MOST_ITEMS]:
        yield _text(f"→ {call.name}({call.raw or call.args})", most // 2, may_fold=True)
    for name, items in (("attachments", message.media), ("calls", calls)):
        if len(items) > _MOST_ITEMS:
            yield _remark(f"… {len(items):,} {name} in all")


def _text(text: str, most: int, *, may_fold: bool) -> str:
    if may_fold and (len(text) > _FOLD_WIDTH or text.count("\n") > _FOLD_LINES):
        return _folded(text, text, most)
    shown = f'<pre style="{_TEXT}">{_escaped(text[:most])}</pre>'
    return shown if len(text) <= most else shown + _remark(f"… {len(text):,} characters in all")


def _folded(title: str, text: str, most: int) -> str:
    summary = f'<summary style="display:list-item;cursor:pointer">{_remark(title)}</summary>'
    return f"<details>{summary}{_text(text, most, may_fold=False)}</details>"


def _image(part: Json) -> str:
    """Only one that the message holds itself: showing a web address would call on its host."""
    url = str((image_of(part) or {}).get("url"))
    if len(url) <= _LARGEST_IMAGE and _INLINE_IMAGE.fullmatch(url):
        return f'<img alt="attached image" src="{url}" style="max-height:240px">'
    return ""


def _remark(text: str) -> str:
    return f'<code style="{_QUIET};background:none">{_escaped(one_line(text, 80))}</code>'


def _escaped(text: str) -> str:
    return escape(printable(text))
