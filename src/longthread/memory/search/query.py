"""Reads a query. It is only ever text: nothing in it is syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable

from longthread.memory.search.words import words
from longthread.text import well_formed

_LONGEST = 2_000  # characters
_ROLES = {"", "user", "assistant", "human", "ai", "system", "tool"}
_SENTENCE_END = re.compile(r"(?<=[?!？。！])|\. |\n")
_MOST_CLAUSES = 8
# These are about the asking, and seldom about what is sought.
_ASKING = frozenset(
    words("ask chat conversation describe discuss kind list mention please recall remember remind")
    + words("say summarize summary tell type many")
)


class Query:
    """
    Attributes:
        speakers: Those whom it names, in its order.
        text: The query as they would put it, since people do not call themselves by name.
        sequence: Its words in order.
        clauses: The words of each question in it, or else of each sentence.
    """

    def __init__(self, text: str, speakers: Iterable[str]) -> None:
        if len(text) > _LONGEST:  # a request comes before or after what was pasted
            text = f"{text[: _LONGEST // 2]}\n{text[-_LONGEST // 2 :]}"
        given = text = well_formed(text)
        lower, places = text.lower(), {}
        for speaker in speakers:
            if speaker.lower() in lower and speaker.lower() not in _ROLES:
                # "will" is not Will, but "ada" is Ada.
                flags = re.ASCII | (re.IGNORECASE if words(speaker) else 0)
                name = re.compile(rf"(?<!\w){re.escape(speaker)}(?!\w)(['’]s)?", flags)
                if found := name.search(given):
                    places[speaker] = found.start()
                    text = name.sub(_first_person, text)
        self.speakers = sorted(places, key=places.__getitem__)
        self.text = text if words(text) else given
        self.sequence = _sought(self.text) or words(self.text)
        sentences = _SENTENCE_END.split(self.text)
        questions = [sentence for sentence in sentences if sentence.endswith(("?", "？"))]
        clauses = [*filter(None, map(_sought, questions))] or [
            *filter(None, map(_sought, sentences))
        ]
        self.clauses = clauses[-_MOST_CLAUSES:]


def _sought(text: str) -> list[int]:
    return [word for word in words(text) if word not in _ASKING]


def _first_person(name: re.Match[str]) -> str:
    return "my" if name[1] else "I" if name[0].isascii() else "我"
