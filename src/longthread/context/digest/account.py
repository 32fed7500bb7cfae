"""What a digest can say about one turn, and how it says it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set

from longthread.context.excerpts.pieces import Piece, joined, pieces_of, segments, split, written
from longthread.context.excerpts.reuse import lines_in, recency, shown_weight
from longthread.context.excerpts.selection import Offer
from longthread.context.signals import DECISION, has_failed, is_standing
from longthread.context.turn import Turn
from longthread.messages import TokenCalculator, ToolCall, ToolMessage, to_json
from longthread.text import one_line, well_formed

# Characters: of a step's argument, of one that is a single word, of the start of a user's message.
_VALUE, _WORD, _OPENING = 40, 100, 260
_MOST_VALUES, _MOST_TEXT, _MOST_SENTENCES, _NUMBERED_FROM = 5, 24_000, 60, 20
_SENTENCE = re.compile(r"(?<=.{16}[.!?])\s+(?=[A-Z`])|(?<=[。！？])|\n+")
_SOURCE = re.compile(r"(?:\):|[;{]|= .*\))\n[\d\s:-]*\w")
_CODE = re.compile(r"```[^\n]*\n(.*?)(?:```|\Z)", re.DOTALL)

# Worth, before age is taken into account; a name that has just been used is worth 1.
_FIRST_SENTENCE, _LAST_SENTENCE = 0.25, 0.1
_DECISION, _ERROR, _USER_TOKEN = 0.5, 0.5, 0.02
_OUTPUT_TOKEN, _BESIDE_A_USED_NAME = 0.06, 2  # times that of a shown name
_AT_THE_TOP = 2
_OUTCOME, _SHORT_OUTPUT = 0.5, 120  # the last line of a short output says how it went


class Account:
    """A turn in pieces: what was said, code that was drafted, and each step."""

    def __init__(self, turn: Turn, counter: TokenCalculator) -> None:
        lead, self.counter = turn.lead, counter
        self.from_user = lead.role == "user"
        self.steps = [Step(call, result, turn.id, counter) for call, result in turn.steps]
        self.label = Piece(f"{turn.id} {lead.role}:" + " [attachment]" * len(lead.media), counter)
        self._anchor = self.steps[0].line if self.steps else self.label
        text = well_formed(lead.content[:_MOST_TEXT])
        prose = text if self.from_user else _CODE.sub("\n", text)
        self._sentences = _sentences(prose, counter)
        drafts = "" if self.from_user else "\n\n".join(_CODE.findall(text))
        self._drafts = _quotable(drafts, counter, self._anchor)
        matters = is_standing if self.from_user else DECISION.search
        self.standing = (
            [piece for piece in self._sentences if matters(piece.text)] if matters(prose) else []
        )

    @property
    def opening(self) -> list[Piece]:
        """The least of a user's message that says what it was about."""
        pieces, length = [self.label], 0
        for piece in self._sentences:
            if length < _OPENING:
                pieces.append(piece)
                length += len(piece.text)
        return pieces

    def offers(self, age: int) -> Iterator[Offer]:
        fresh = recency(age)
        for piece in self._sentences:
            worth = _USER_TOKEN * fresh**0.5 * piece.tokens * self.from_user
            worth += _FIRST_SENTENCE * fresh * (piece is self._sentences[0])
            worth += _LAST_SENTENCE * fresh * (piece is self._sentences[-1])
            worth += _DECISION * fresh**0.5 * (piece in self.standing)
            yield Offer(piece, worth, piece.names, anchor=self._anchor)
        yield from self._drafts

    def render(self, kept: Set[Piece]) -> Iterator[str]:
        if self.label in kept or not kept.isdisjoint(self._sentences):
            said = " ".join(piece.text if piece in kept else "…" for piece in self._sentences)
            label = "assistant:" if self.steps else self.label.text
            yield f"{label} {re.sub('…(?: …)+', '…', said)}"
        yield from _quoted("draft", [offer.piece for offer in self._drafts], kept)
        for step in self.steps:
            yield from step.render(kept)


class Step:
    """One call: its line, and the pieces of its arguments and result that may go under it."""

    def __init__(
        self, call: ToolCall, result: ToolMessage | None, id: str, counter: TokenCalculator
    ) -> None:
        self.name, self.result = one_line(well_formed(call.name), 64), result
        self.signature = call.name, call.arguments
        self.failed = result is None or has_failed(result)
        self._counter = counter
        self._shows_code = (
            result is not None and _SOURCE.search(result.content, 0, 2_000) is not None
        )
        self._start = f"{result.id if result else id} {self.name}("
        self._end = ")"
        if self.failed:
            self._end += " → no result" if result is None else " → failed"
        brief = _brief(call)
        self.line = Piece(self._start + brief + self._end, counter)
        self._arguments = _quotable(written(call), counter, self.line) if "…" in brief else []
        self._output: list[Piece] = []
        # Arguments that fit on the step's line take the place of their short form there.
        self._inline = None
        if len(self._arguments) == 1 and self._arguments[0].piece.text.isprintable():
            self._inline = self._arguments[0].piece
            self._inline.tokens = max(1, self._inline.tokens - counter.count_tokens(brief) - 3)

    def offers(self, age: int, used: Set[str], *, with_output: bool) -> Iterator[Offer]:
        yield Offer(self.line, 0, self.line.names)
        yield from self._arguments
        if self.result is None or not with_output:
            return
        self._output = pieces_of(self.result, self._counter)
        tokens = sum([piece.tokens for piece in self._output])
        weight, fresh = shown_weight(age, tokens, is_code=self._shows_code), recency(age)
        for piece in self._output:
            worth = weight * _OUTPUT_TOKEN * piece.tokens + _ERROR * fresh * piece.is_error
            if tokens <= _SHORT_OUTPUT and piece is self._output[-1]:
                worth += _OUTCOME * fresh
            unused = weight if used.isdisjoint(piece.names) else weight * _BESIDE_A_USED_NAME
            unused *= _AT_THE_TOP if piece.index < 2 else 1
            yield Offer(piece, worth, piece.names, unused, self.line)

    def render(self, kept: Set[Piece]) -> Iterator[str]:
        if self.line not in kept:
            return
        inline = self._inline if self._inline in kept else None
        line = self._start + inline.text + self._end if inline else self.line.text
        # An output of one line needs no fence: as a JSON string it cannot leave its quotes.
        only = self._output[0] if len(self._output) == 1 else None
        is_brief = only and only in kept and only.text.isprintable() and '"' not in only.text
        yield f"{line} → {to_json(only.text).decode()}" if only and is_brief else line
        if not inline:
            yield from _quoted("arguments", [offer.piece for offer in self._arguments], kept)
        if self._output and not is_brief:
            yield from _quoted(
                "", self._output, kept, numbered=self._output[-1].last > _NUMBERED_FROM
            )


def _sentences(text: str, counter: TokenCalculator) -> list[Piece]:
    found = [part for s in _SENTENCE.split(text) for part in segments(" ".join(s.split())) if part]
    if len(found) > _MOST_SENTENCES:
        middle = found[_MOST_SENTENCES // 2 : -_MOST_SENTENCES // 2]
        standing = list(filter(is_standing, middle))[:_MOST_SENTENCES]
        found = [
            *found[: _MOST_SENTENCES // 2],
            "…",
            *standing,
            "…",
            *found[-_MOST_SENTENCES // 2 :],
        ]
    return [Piece(sentence.strip(), counter, index=index) for index, sentence in enumerate(found)]


def _quotable(text: str, counter: TokenCalculator, anchor: Piece) -> list[Offer]:
    """The agent's own code or arguments, which it may need again line for line."""
    pieces = split(text, counter, is_output=False) if text else []
    return [Offer(piece, 0, piece.names | lines_in(piece.text), anchor=anchor) for piece in pieces]


def _quoted(
    label: str, pieces: list[Piece], kept: Set[Piece], *, numbered: bool = False
) -> Iterator[str]:
    """The kept pieces in a fence that is longer than any inside it, so that none can close it."""
    if chosen := [piece for piece in pieces if piece in kept]:
        text = joined(chosen, lambda _, piece: f"…line {piece.first}" if numbered else "…")
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
        yield f"{fence}{label}\n{text}{'' if pieces[-1] in kept else ' …'}\n{fence}"


def _brief(call: ToolCall) -> str:
    """The values of a call, each cut short; of many, the longest."""
    texts = {
        key: well_formed(value) if isinstance(value, str) else to_json(value).decode()
        for key, value in call.args.items()
    }
    longest = sorted(texts, key=lambda key: len(texts[key]))[-_MOST_VALUES:]
    shown = []
    for key in filter(longest.__contains__, texts):
        is_word = not any(mark in texts[key] for mark in " ,\n")
        value = one_line(texts[key], _WORD if is_word else _VALUE)
        # A lone command or path speaks for itself.
        is_clear = len(texts) == 1 and (not is_word or len(value) >= _VALUE)
        shown.append(value if is_clear else f"{one_line(well_formed(key), _VALUE)}={value}")
    return ", ".join(shown + ["…"] * (len(texts) > _MOST_VALUES))
