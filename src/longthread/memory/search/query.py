"""Reads a query. It is only ever text: nothing in it is syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable

from longthread.encoding import well_formed
from longthread.memory.search.analysis import words

_MAX_QUERY_CHARS = 2_000  # A query may be a whole message, with a pasted document in it.
_ROLES = {"", "user", "assistant", "human", "ai", "system", "tool"}
_SENTENCE_END = re.compile(r"(?<=[?!？。！])|\. |\n")
_MAX_CLAUSES = 8  # Each clause is scored against every passage, so only the last few are kept.
# These words phrase a request, and seldom say what is being looked for.
_REQUEST_WORDS = frozenset(
    words("ask chat conversation describe discuss kind list mention please recall remember remind")
    + words("say summarize summary tell type many")
)


class Query:
    """A query, split into what the ranking uses.

    Attributes:
        speakers: The speakers whom it names, in order of mention.
        text: The query with their names in the first person, as they would have said it.
        sequence: Its words in order.
        clauses: The words of each question in it, or else of each sentence.
    """

    def __init__(self, text: str, speakers: Iterable[str]) -> None:
        if len(text) > _MAX_QUERY_CHARS:  # The request comes before or after what was pasted.
            text = f"{text[: _MAX_QUERY_CHARS // 2]}\n{text[-_MAX_QUERY_CHARS // 2 :]}"
        given = text = well_formed(text)
        lower, offsets = text.lower(), {}
        for speaker in speakers:
            if speaker.lower() in lower and speaker.lower() not in _ROLES:
                # "will" is not Will, but "ada" is Ada.
                flags = re.ASCII | (re.IGNORECASE if words(speaker) else 0)
                name = re.compile(rf"(?<!\w){re.escape(speaker)}(?!\w)(['’]s)?", flags)
                if found := name.search(given):
                    offsets[speaker] = found.start()
                    text = name.sub(_first_person, text)
        self.speakers = sorted(offsets, key=offsets.__getitem__)
        self.text = text if words(text) else given
        self.sequence = _keywords(self.text) or words(self.text)
        sentences = _SENTENCE_END.split(self.text)
        questions = [sentence for sentence in sentences if sentence.endswith(("?", "？"))]
        clauses = [*filter(None, map(_keywords, questions))] or [
            *filter(None, map(_keywords, sentences))
        ]
        self.clauses = clauses[-_MAX_CLAUSES:]


def _keywords(text: str) -> list[int]:
    return [word for word in words(text) if word not in _REQUEST_WORDS]


def _first_person(name: re.Match[str]) -> str:
    return "my" if name[1] else "I" if name[0].isascii() else "我"
