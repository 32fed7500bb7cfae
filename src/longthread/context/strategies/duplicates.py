"""Finds turns that repeat another.

Likeness proves nothing: one character, such as a minus sign, can reverse a text of any length. So
a duplicate is a turn whose whole text is in the copy that stays, character for character.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence

from longthread.context.turn import Turn
from longthread.messages import calls_of

# A shorter message, such as "yes, do that", means something new each time.
_MIN_TOKENS = 10
_QUESTION_MARK = re.compile(r"[?？؟]")
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]|\S(?=[ \t\r]*\n)")


def duplicates(
    turns: Sequence[Turn], size: Callable[[Turn], int], threshold: float, *, keep_latest: bool
) -> Iterator[tuple[Turn, Turn]]:
    """Each duplicate, with the copy that stays.

    Args:
        size: A turn's tokens.
        threshold: Below 1, the copy that stays may go on with further sentences, as long as the
            duplicate is at least this share of its text.
    """
    candidates = [
        (turn, _circumstances(turn, before), turn.head.content.rstrip())
        for before, turn in zip([None, *turns], turns, strict=False)
        if size(turn) >= _MIN_TOKENS and not any(message.media for message in turn.messages)
    ]
    lengths = {len(text) for _, _, text in candidates}
    kept: dict[tuple[Hashable, str], Turn] = {}
    for turn, circumstances, text in reversed(candidates) if keep_latest else candidates:
        if (copy := kept.setdefault((circumstances, text), turn)) is not turn:
            yield turn, copy
            continue
        for end in _SENTENCE_END.finditer(text, max(0, int(len(text) * threshold) - 1)):
            if end.end() in lengths:
                kept.setdefault((circumstances, text[: end.end()]), turn)


def _circumstances(turn: Turn, before: Turn | None) -> Hashable:
    """All that must be equal besides the text. The same answer to another question is no copy."""
    head = turn.head
    question = ""
    if before and (before.head.role, head.role) == ("assistant", "user"):
        question = before.head.content
    return (
        head.role,
        head.name,
        question if _QUESTION_MARK.search(question) else "",
        tuple((call.name, call.raw or call.arguments) for call in calls_of(head)),
        tuple(result and (result.content, result.is_error) for result in turn.results),
    )
