"""Has a model write an episode's summary, and the facts that it holds."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic import BaseModel

from longthread.agent.parser import Parser
from longthread.errors import ParseError
from longthread.memory.prompts import Prompts
from longthread.memory.records import Draft, Record
from longthread.messages import to_json
from longthread.models import ModelSource
from longthread.text import one_line

T = TypeVar("T")

LONGEST_TURN = 4_000  # characters that the model reads of one
_SUMMARY, _FACT, _TAG = 1_000, 300, 60  # characters
_MOST_TAGS, _MOST_FACTS = 5, 30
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
class Distiller:
    """Models get small numbers in place of ids, so they can name only what they were shown."""

    prompts: Prompts
    summariser: ModelSource
    extractor: ModelSource

    def episode(self, turns: Sequence[Record]) -> Draft:
        prompt = self.prompts.text("short_memory.summary", "short_memory.tags")
        written = _ask(self.summariser, Summary, prompt, _listed(turns))
        summary = one_line(written.summary, _SUMMARY) if written else ""
        tags = dict.fromkeys(one_line(tag, _TAG) for tag in (written.tags if written else ()))
        return Draft(
            summary or one_line(turns[0].text, _SUMMARY),
            "episode",
            at=turns[-1].at,
            conversation=turns[0].conversation,
            session=turns[0].session,
            tags=list(filter(None, tags))[:_MOST_TAGS],
            sources=[turn.id for turn in turns],
        )

    def facts(self, episode: Draft, said: Sequence[Record], known: Sequence[Record]) -> list[Draft]:
        prompt = self.prompts.text("long_memory.extract", "long_memory.update")
        text = f"Known facts:\n{_listed(known) or '(none)'}\n\nMessages:\n{_listed(said)}"
        written = _ask(self.extractor, Facts, prompt, text)
        # A small model may give back the label of a line for a fact.
        seen = {text.casefold() for text in ("", *map(label, said), *(f.text for f in known))}
        drafts = []
        for fact in written.facts[:_MOST_FACTS] if written else ():
            sources, older = _chosen(said, fact.sources) or said, _chosen(known, fact.replaces)
            text, at = one_line(fact.text, _FACT), sources[-1].at
            # An old episode that is read late must not undo what has been learnt since.
            if text.casefold() not in seen and all(old.at <= at for old in older):
                seen.add(text.casefold())
                draft = replace(episode, text=text, kind="fact", at=at, tags=())
                drafts.append(replace(draft, sources=_ids(sources), supersedes=_ids(older)))
        return drafts


def _ask(model: ModelSource, schema: type[T], prompt: str, text: str) -> T | None:
    try:
        return Parser(model, schema=schema, system_prompt=prompt).parse(text)
    except ParseError as error:  # it would fail again, and hold up every later episode
        _log.warning("an episode is kept without its %s: %s", schema.__name__.lower(), error)
        return None


def _listed(records: Sequence[Record]) -> str:
    return "\n".join(
        f"{number}. {label(record)}: {to_json(record.text[:LONGEST_TURN]).decode()}"
        for number, record in enumerate(records, 1)
    )


def label(record: Record) -> str:
    return f"{record.at.astimezone():%Y-%m-%d %H:%M} {record.speaker or record.kind}"


def _chosen(records: Sequence[Record], numbers: list[int]) -> list[Record]:
    return [record for number, record in enumerate(records, 1) if number in numbers]


def _ids(records: Iterable[Record]) -> list[int]:
    return [record.id for record in records]
