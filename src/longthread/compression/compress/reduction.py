"""Brings a draft down to its target, by shortening long messages and dropping weak turns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from longthread.compression.compress.categories import Category
from longthread.compression.compress.draft import Draft
from longthread.compression.compress.extract import Extract
from longthread.context.excerpts.reuse import Focus
from longthread.context.shorten import equal_shares
from longthread.context.turn import Turn, has_verbatim
from longthread.errors import BudgetError
from longthread.messages import Message
from longthread.text import one_line

_SUMMARY = "[Summary] "
# A longer text is cut before a summarizer gets it, so that it fits a small model's window.
_MAX_SUMMARIZED_TOKENS = 8_000
# A token is about four characters, so nothing is cut below about half of `summarize_threshold`.
_THRESHOLD_CHARS_PER_MIN_TOKEN = 8
# The report quotes this much of a summarizer's error.
_ERROR_CHARS = 200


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
        self._floor = draft.settings.summarize_threshold // _THRESHOLD_CHARS_PER_MIN_TOKEN
        sizes = {m.id: self._text_tokens(m) for m in self._long(draft.turns)}
        savings = {id: max(0, size - self._floor) for id, size in sizes.items()}
        spare = sum(savings.values())
        for turn in self._weakest_first(protected=False):
            is_noise = draft.categories.get(turn.id) is Category.NOISE
            if draft.tokens - (0 if is_noise else spare) <= draft.target:
                break
            spare -= sum(savings.get(message.id, 0) for message in turn.messages)
            draft.drop(turn, "noise" if is_noise else "low score")
        long = self._long(draft.turns)
        self.allowance = self._common_length([sizes[m.id] for m in long], draft.target, self._floor)
        self.long = [message for message in long if sizes[message.id] > self.allowance]

    def texts(self) -> list[str]:
        """What to give a summarizer for each long message."""
        return [
            self._extract(message).critical_first(_MAX_SUMMARIZED_TOKENS)
            if self._text_tokens(message) > _MAX_SUMMARIZED_TOKENS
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
        draft, extract = self.draft, self._extract(message)
        reason = "extracted"
        if summary is not None:
            if not (problem := self._problem_with(summary)):
                quotes = f"\n{extract.only_critical()}" if extract.critical else ""
                text = f"{_SUMMARY}{summary}{quotes}"
                draft.shorten(message, message.with_text(text), "summarized")
                if message.id in draft.shortened:
                    return
            reason = f"extracted, as the summary {problem or 'saved nothing'}"
        cut = extract.all_critical if draft.is_critical(message) else extract.critical_first
        draft.shorten(message, message.with_text(cut(self.allowance)), reason)

    def _problem_with(self, summary: str | Exception) -> str | None:
        if isinstance(summary, Exception):
            return f"failed ({one_line(f'{type(summary).__name__}: {summary}', _ERROR_CHARS)})"
        if self.draft.counter.count_tokens(f"{_SUMMARY}{summary}") > self.allowance:
            return "was too long"
        return None if summary else "was empty"

    def _enforce(self, limit: int) -> None:
        """Give up the protections one by one, until only system and pinned messages are whole."""
        draft = self.draft
        self._cut(self._long(draft.turns), limit, self._floor)
        self._drop(self._weakest_first(protected=True), limit, "over max_tokens")
        cuttable = [turn for turn in draft.turns if not has_verbatim(turn)]
        last = [turn for turn in cuttable if turn not in draft.user_pins]
        if draft.settings.summarize_long:
            self._cut([m for turn in last for m in draft.remaining(turn)], limit, 0)
        self._drop(last, limit, "over max_tokens")
        if draft.settings.summarize_long:
            self._cut([turn.head for turn in cuttable if turn in draft.user_pins], limit, 0)
        if draft.tokens > limit:
            raise BudgetError(
                f"max_tokens is {limit:,}, but system and pinned messages and the user's first "
                f"and newest ones need {draft.tokens:,} tokens; shorten them or raise it"
            )

    def _cut(self, messages: list[Message], limit: int, floor: int) -> None:
        """Shorten messages to one length, at the cost of critical pieces if need be."""
        sizes = list(map(self._text_tokens, messages))
        allowance = self._common_length(sizes, limit, floor)
        for message, size in zip(messages, sizes, strict=True):
            if size > allowance:
                text = self._extract(message).critical_first(allowance)
                self.draft.shorten(message, message.with_text(text), "cut to max_tokens")

    def _common_length(self, sizes: list[int], goal: int, floor: int) -> int:
        """The greatest length, from `floor` up, to cut these texts to so that the goal is met."""
        room = sum(sizes) - (self.draft.tokens - goal)
        shares = (share for _, share in equal_shares(sizes, room, size=int))
        return max(floor, next(shares, max(sizes, default=0)))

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
            if turn not in draft.user_pins and turn.head.role != "system"
            for message in draft.remaining(turn)
            if not message.pinned
            and len((turn.form(message) or message).content) > draft.settings.summarize_threshold
        ]

    def _text_tokens(self, message: Message) -> int:
        form, count = self.draft.form(message), self.draft.counter.count_message
        return count(form) - count(form.with_text(""))

    def _extract(self, message: Message) -> Extract:
        """It is always made from the uncut text, or a second cut would quote the first's marks."""
        uncut = self._uncut.setdefault(message.id, self.draft.form(message))
        return Extract(uncut, self.draft.counter, self._focus)
