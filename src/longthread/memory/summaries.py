"""Has a model write an episode's summary, and the facts that it holds."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic import BaseModel

from longthread.agent.parser import Parser
from longthread.encoding import to_json
from longthread.errors import ParseError
from longthread.memory.prompts import Prompts
from longthread.memory.records import Draft, Record, label
from longthread.models import ModelSource
from longthread.text import one_line

T = TypeVar("T")

TURN_CHARS_READ = 4_000  # One pasted document must not fill the model's whole request.
# A model may ignore the lengths that its prompt asks for, so what it writes is cut to these.
_MAX_SUMMARY_CHARS = 1_000  # The prompt asks for three sentences.
_MAX_FACT_CHARS = 300  # The prompt asks for one short sentence.
_MAX_TAG_CHARS = 60  # The prompt asks for a few words.
_MAX_TAGS = 5  # The prompt asks for one to five.
_MAX_FACTS = 30  # This stops a model that repeats itself from flooding the memory.
_log = logging.getLogger("longthread")


class Summary(BaseModel):
    summary: str
    tags: list[str]


class Fact(BaseModel):
    text: str
    sources: list[int]
    replaces: list[int]


class Facts(BaseModel):
    facts: list[Fact]


@dataclass(frozen=True)
class Summariser:
    """Models get small numbers in place of ids, so they can name only what they were shown."""

    prompts: Prompts
    summary_model: ModelSource
    fact_model: ModelSource

    def episode(self, turns: Sequence[Record]) -> Draft:
        prompt = self.prompts.text("short_memory.summary", "short_memory.tags")
        written = _generate(self.summary_model, Summary, prompt, _numbered(turns))
        summary = one_line(written.summary, _MAX_SUMMARY_CHARS) if written else ""
        tags = dict.fromkeys(
            one_line(tag, _MAX_TAG_CHARS) for tag in (written.tags if written else ())
        )
        return Draft(
            summary or one_line(turns[0].text, _MAX_SUMMARY_CHARS),
            "episode",
            at=turns[-1].at,
            conversation=turns[0].conversation,
            session=turns[0].session,
            tags=list(filter(None, tags))[:_MAX_TAGS],
            sources=[turn.id for turn in turns],
        )

    def facts(
        self, episode: Draft, user_turns: Sequence[Record], known: Sequence[Record]
    ) -> list[Draft]:
        prompt = self.prompts.text("long_memory.extract", "long_memory.update")
        text = f"Known facts:\n{_numbered(known) or '(none)'}\n\nMessages:\n{_numbered(user_turns)}"
        written = _generate(self.fact_model, Facts, prompt, text)
        # A small model may return a line's label as if it were a fact.
        seen = {text.casefold() for text in ("", *map(label, user_turns), *(f.text for f in known))}
        drafts = []
        for fact in written.facts[:_MAX_FACTS] if written else ():
            sources = _chosen(user_turns, fact.sources) or user_turns
            older = _chosen(known, fact.replaces)
            text, at = one_line(fact.text, _MAX_FACT_CHARS), sources[-1].at
            # An old episode that is read late must not undo what has been learnt since.
            if text.casefold() not in seen and all(old.at <= at for old in older):
                seen.add(text.casefold())
                draft = replace(episode, text=text, kind="fact", at=at, tags=())
                drafts.append(replace(draft, sources=_ids(sources), supersedes=_ids(older)))
        return drafts


def _generate(model: ModelSource, schema: type[T], prompt: str, text: str) -> T | None:
    try:
        return Parser(model, schema=schema, system_prompt=prompt).parse(text)
    except ParseError as error:  # A retry would fail again, and hold up every later episode.
        _log.warning("an episode is kept without its %s: %s", schema.__name__.lower(), error)
        return None


def _numbered(records: Sequence[Record]) -> str:
    return "\n".join(
        f"{number}. {label(record)}: {to_json(record.text[:TURN_CHARS_READ]).decode()}"
        for number, record in enumerate(records, 1)
    )


def _chosen(records: Sequence[Record], numbers: list[int]) -> list[Record]:
    return [record for number, record in enumerate(records, 1) if number in numbers]


def _ids(records: Iterable[Record]) -> list[int]:
    return [record.id for record in records]
