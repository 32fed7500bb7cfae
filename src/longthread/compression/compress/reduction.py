"""Brings a draft down to its target, by shortening long messages and dropping weak turns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from longthread.compression.compress.categories import Category
from longthread.compression.compress.draft import Draft
from longthread.compression.compress.extract import Extractor
from longthread.context.excerpts.reuse import Focus
from longthread.context.turn import Turn, has_verbatim
from longthread.errors import BudgetError
from longthread.messages import Message
from longthread.text import one_line

_SUMMARY = "[Summary] "
_MOST_TO_SUMMARIZE = 8_000  # tokens
_CHARACTERS_PER_FLOOR_TOKEN = 8  # so nothing is cut below about half of `summarize_threshold`


class Reduction:
    """Drops come first, so that no work is spent on shortening what then has to go.

    Attributes:
        long: The messages to shorten.
        allowance: The tokens of text that each of them may keep.
    """

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._focus = Focus(draft.history)
        self._uncut: dict[str, Message] = {}
        self._floor = draft.settings.summarize_threshold // _CHARACTERS_PER_FLOOR_TOKEN
        sizes = {m.id: self._text_tokens(m) for m in self._long(draft.turns)}
        slack = {id: max(0, size - self._floor) for id, size in sizes.items()}
        spare = sum(slack.values())
        for turn in self._weakest_first(protected=False):
            is_noise = draft.categories.get(turn.id) is Category.NOISE
            if draft.tokens - (0 if is_noise else spare) <= draft.target:
                break
            spare -= sum(slack.get(message.id, 0) for message in turn.messages)
            draft.drop(turn, "noise" if is_noise else "low score")
        long = self._long(draft.turns)
        excess = draft.tokens - draft.target
        self.allowance = max(self._floor, _level([sizes[m.id] for m in long], excess))
        self.long = [message for message in long if sizes[message.id] > self.allowance]

    def texts(self) -> list[str]:
        """What to give a summarizer for each long message."""
        return [
            self._extractor(message).within(_MOST_TO_SUMMARIZE)
            if self._text_tokens(message) > _MOST_TO_SUMMARIZE
            else self.draft.form(message).content
            for message in self.long
        ]

    def finish(self, summaries: Sequence[str | Exception] = ()) -> None:
        draft = self.draft
        for index, message in enumerate(self.long):
            self._shorten(message, summaries[index] if summaries else None)
        self._drop(self._weakest_first(protected=False), draft.target, "low score")
        if (limit := draft.settings.max_tokens) and draft.tokens > limit:
            self._enforce(limit)

    def _shorten(self, message: Message, summary: str | Exception | None) -> None:
        draft, extractor = self.draft, self._extractor(message)
        reason = "extracted"
        if summary is not None:
            if not (fault := self._fault_in(summary)):
                quotes = f"\n{extractor.only_critical()}" if extractor.critical else ""
                text = f"{_SUMMARY}{summary}{quotes}"
                draft.shorten(message, message.with_text(text), "summarized")
                if message.id in draft.shortened:
                    return
            reason = f"extracted, as the summary {fault or 'saved nothing'}"
        extract = extractor.around_critical if draft.is_critical(message) else extractor.within
        draft.shorten(message, message.with_text(extract(self.allowance)), reason)

    def _fault_in(self, summary: str | Exception) -> str | None:
        if isinstance(summary, Exception):
            return f"failed ({one_line(f'{type(summary).__name__}: {summary}', 200)})"
        if self.draft.counter.count_tokens(f"{_SUMMARY}{summary}") > self.allowance:
            return "was too long"
        return None if summary else "was empty"

    def _enforce(self, limit: int) -> None:
        """Give up the protections one by one, until only system and pinned messages are whole."""
        draft = self.draft
        self._cut(self._long(draft.turns), limit, self._floor)
        self._drop(self._weakest_first(protected=True), limit, "over max_tokens")
        loose = [turn for turn in draft.turns if not has_verbatim(turn)]
        last = [turn for turn in loose if turn not in draft.anchors]
        if draft.settings.summarize_long:
            self._cut([m for turn in last for m in draft.remaining(turn)], limit, 0)
        self._drop(last, limit, "over max_tokens")
        if draft.settings.summarize_long:
            self._cut([turn.head for turn in loose if turn in draft.anchors], limit, 0)
        if draft.tokens > limit:
            raise BudgetError(
                f"max_tokens is {limit:,}, but system and pinned messages and the user's first "
                f"and newest ones need {draft.tokens:,} tokens; shorten them or raise it"
            )

    def _cut(self, messages: list[Message], limit: int, floor: int) -> None:
        """Shorten messages to one length, at the cost of critical pieces if need be."""
        sizes = list(map(self._text_tokens, messages))
        allowance = max(floor, _level(sizes, self.draft.tokens - limit))
        for message, size in zip(messages, sizes, strict=True):
            if size > allowance:
                text = self._extractor(message).within(allowance)
                self.draft.shorten(message, message.with_text(text), "cut to max_tokens")

    def _drop(self, turns: Iterable[Turn], goal: int, reason: str) -> None:
        for turn in turns:
            if self.draft.tokens > goal:
                self.draft.drop(turn, reason)

    def _weakest_first(self, *, protected: bool) -> list[Turn]:
        draft = self.draft
        stays = draft.is_required if protected else draft.is_protected
        return sorted((turn for turn in draft.turns if not stays(turn)), key=draft.rank)

    def _long(self, turns: Iterable[Turn]) -> list[Message]:
        draft = self.draft
        return [
            message
            for turn in (turns if draft.settings.summarize_long else ())
            if turn not in draft.anchors and turn.head.role != "system"
            for message in draft.remaining(turn)
            if not message.pinned
            and len((turn.form(message) or message).content) > draft.settings.summarize_threshold
        ]

    def _text_tokens(self, message: Message) -> int:
        form, count = self.draft.form(message), self.draft.counter.count_message
        return count(form) - count(form.with_text(""))

    def _extractor(self, message: Message) -> Extractor:
        """Always of the uncut text, so that a second cut does not quote the first one's marks."""
        uncut = self._uncut.setdefault(message.id, self.draft.form(message))
        return Extractor(uncut, self.draft.counter, self._focus)


def _level(sizes: list[int], excess: int) -> int:
    """The highest cap on the sizes that takes `excess` off their sum."""
    room = sum(sizes) - excess
    for place, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - place)):
            return max(0, share)
        room -= size
    return max(sizes, default=0)
