"""Sorts messages into categories, and says what each is worth."""

from __future__ import annotations

import re
from enum import StrEnum

from longthread.context import signals
from longthread.messages import Message, ToolMessage, calls_of


class Category(StrEnum):
    """What a message mainly is. One that fits several belongs to the first."""

    SYSTEM = "system"
    PREFERENCE = "preference"
    DECISION = "decision"
    ERROR = "error"
    TOOL_RESULT = "tool_result"
    USER_QUERY = "user_query"
    CODE = "code"
    STRUCTURED_RESPONSE = "structured_response"
    EXPLANATION = "explanation"
    BRIEF_RESPONSE = "brief_response"
    NOISE = "noise"


# The less a category is worth, the sooner its messages are dropped.
WORTH = {
    Category.SYSTEM: 1.0,
    Category.PREFERENCE: 1.0,
    Category.DECISION: 0.95,
    Category.USER_QUERY: 0.8,
    Category.ERROR: 0.8,
    Category.CODE: 0.6,
    Category.TOOL_RESULT: 0.5,
    Category.STRUCTURED_RESPONSE: 0.45,
    Category.EXPLANATION: 0.4,
    Category.BRIEF_RESPONSE: 0.25,
    Category.NOISE: 0.0,
}

# A longer message is more than a courtesy, and need not be searched for one.
_MAX_NOISE_CHARS = 60
# A reply of up to a few sentences counts as brief, and a longer one as an explanation.
_MAX_BRIEF_CHARS = 200

_COURTESY = re.compile(
    r"\b(?:h(?:i|ey|ello)(?: there)?|yo|good (?:morning|afternoon|evening)|(?:good)?bye|cheers"
    r"|thanks?(?: you)?(?: (?:so|very) much| a lot)?|thx|you'?re welcome|no problem|lol|haha"
    r"|how (?:can|may) i (?:help|assist)(?: you)?(?: today)?)\b"
    r"|[你您]好|谢谢[你您]?|多谢|不客气|再见|哈哈+"
)
_ASSENT = re.compile(
    r"\b(?:ok(?:ay)?|sure|sip|got it|great|cool|nice|alright|understood|sounds good)\b"
    r"|好的?|嗯+|收到|明白了?|[👍👌]"
)
_SUBSTANCE = re.compile(r"[\w👎❌]")
_LIST_ITEM = re.compile(r"^ *(?:[-*•|] |#{1,4} |\d+[.)] |\d+、)", re.MULTILINE)


def classify(message: Message, *, after_question: bool) -> Category:
    text = message.content
    if message.role == "system":
        return Category.SYSTEM
    if isinstance(message, ToolMessage):
        failed = signals.may_have_failed(message) or signals.reports_error(text)
        return Category.ERROR if failed else Category.TOOL_RESULT
    if not (message.media or calls_of(message)) and _is_noise(text, after_question):
        return Category.NOISE
    if stated := statement(text, message.role):
        return stated
    if message.role == "user":
        return Category.USER_QUERY
    if "```" in text:
        return Category.CODE
    if len(_LIST_ITEM.findall(text)) > 1:
        return Category.STRUCTURED_RESPONSE
    return Category.EXPLANATION if len(text) > _MAX_BRIEF_CHARS else Category.BRIEF_RESPONSE


def statement(text: str, role: str) -> Category | None:
    """Whether someone's words state a preference, a decision or an error."""
    if role == "user" and signals.PREFERENCE.search(text):
        return Category.PREFERENCE
    if signals.DECISION.search(text):
        return Category.DECISION
    if signals.TROUBLE.search(text) or signals.reports_error(text):
        return Category.ERROR
    return None


def _is_noise(text: str, after_question: bool) -> bool:
    if len(text) > _MAX_NOISE_CHARS:
        return False
    rest = _COURTESY.sub("", text.lower())
    # After a question, "OK" is an answer.
    return not (
        _SUBSTANCE.search(_ASSENT.sub("", rest)) or (after_question and _ASSENT.search(rest))
    )
