"""Reads views as a model would, and checks each text in them against what was said."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator

from benchmarks.faithful.quotes import is_faithful, marks_in, plain
from longthread import AIMessage, CompressedMessage, Message, Thread, ToolCall, ToolMessage

_OWN_LINE = re.compile(r"\[Digest of .*\]|… [\d,]+ turns, .*|\w+ user: \(the message above .*\)")
_SPEECH = re.compile(r"(?:(\w+) )?(?:user|assistant):(?: \[attachment\])* (.*)", re.DOTALL)
_STEP = re.compile(r'(\w+) [^(]+\((.*?)\)( → failed| → no result)?(?: → "([^"]*)")?', re.DOTALL)
_OPENS = re.compile(r'(`{3,})(.*)|((?:\w+ )?\w+:(?: \[attachment\])* )("{3,})')


class Audit:
    """Follows one thread. A line of a digest that it cannot account for is a fault too.

    Attributes:
        counts: How many things of each kind were checked.
        faults: What was not as it should be.
    """

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []
        self._said: dict[str, Message] = {}
        self._steps: dict[str, tuple[Message, ToolCall]] = {}
        self._calls: dict[str, tuple[Message, ToolCall]] = {}
        self._seen: dict[str, Message] = {}

    def add(self, message: Message | dict[str, object]) -> None:
        self.thread.extend([message])
        message = self.thread[-1]
        self._said[message.id] = message
        if isinstance(message, AIMessage):
            self._calls.update((call.id, (message, call)) for call in message.tool_calls)
        elif isinstance(message, ToolMessage):
            self._steps[message.id] = self._calls[message.tool_call_id]

    def check_view(self) -> None:
        self.counts["views"] += 1
        for shown in self.thread.fit().messages:
            if self._seen.get(shown.id) is not shown:
                self._seen[shown.id] = shown
                if isinstance(shown, CompressedMessage):
                    self._check_digest(shown.content)
                elif shown.id in self._said:
                    self._check_message(shown, self._said[shown.id])

    def check_recall(self) -> None:
        """Each message by its id, and then all of them as one range."""
        said = [message for message in self._said.values() if message.role != "system"]
        for message in said:
            self.counts["recalled"] += 1
            self._expect(self._pages(message.id) == _text(message), "recall", message.id)
        lines = iter(self._pages(f"{said[0].id} to {said[-1].id}").split("\n"))
        found = {}
        for heading in lines:
            id, count = re.fullmatch(r"\[(\w+): .*lines 1-(\d+)\]", heading).groups()
            found[id] = "\n".join(itertools.islice(lines, int(count)))
        self._expect(found == {m.id: _text(m) for m in said}, "range", said[0].id)

    def _pages(self, id: str) -> str:
        text = ""
        for page in itertools.count(1):
            heading, _, body = self.thread.recall(id, page=page).partition("\n")
            text += body
            if "continued" not in heading:
                break
        return text

    def _check_message(self, shown: Message, said: Message) -> None:
        text, is_result = shown.content, said.role == "tool"
        if isinstance(shown, AIMessage) and shown.tool_calls:
            self._check_reply(shown, said)
        elif text.startswith(f"[Excerpt of {said.id},"):
            self.counts["excerpts"] += 1
            self._check(text.partition("\n")[2], said.content, is_result=is_result)
        elif text != f"[{said.id} left out]":
            self.counts["whole"] += 1
            forms = {said.content, plain(said.content) if is_result else said.content}
            blank = re.fullmatch(r"\(Only white space: (.*)\)|\(no output\)", text)
            is_whole = text in forms or bool(blank and json.loads(blank[1] or '""') in forms)
            self._expect(is_whole, "message", text)

    def _check_reply(self, shown: AIMessage, said: AIMessage) -> None:
        if shown.content == f"[{said.id} left out]":
            return
        pairs = [(shown.content, said.content if said.content.strip() else "")]
        for mine, theirs in zip(shown.tool_calls, said.tool_calls, strict=True):
            if not theirs.malformed:
                pairs += zip(_values(mine).values(), _values(theirs).values(), strict=True)
        for text, original in pairs:
            start = text.removesuffix(f"[… rest of {said.id} left out]")
            self.counts["whole" if start == text else "excerpts"] += 1
            is_start = start != text and original.startswith(start)
            self._expect(text == original or is_start, "reply", text)

    def _check_digest(self, digest: str) -> None:
        self.counts["digests"] += 1
        result, values, unsigned = None, {}, None
        for line, label, quote in _entries(digest):
            if label is not None:
                self._check(quote, values[label] if label else result.content, is_result=not label)
            elif _OWN_LINE.fullmatch(line) or re.fullmatch(r"\[messages? .* left out\]", line):
                continue
            elif speech := _SPEECH.fullmatch(line):
                if speech[1]:
                    self._check(speech[2], self._said[speech[1]].content)
                else:  # these words go with the step that follows
                    unsigned = speech[2]
            elif step := _STEP.fullmatch(line):
                result, (reply, call) = self._said[step[1]], self._steps[step[1]]
                values = {key or "arguments": text for key, text in _values(call).items()}
                self.counts["runs"] += step[2].count("[…") + 1
                self._expect(_lists(step[2], list(values.items())), "call", line)
                self._expect(bool(step[3]) == result.is_error, "outcome", line)
                if step[4] is not None:
                    self._check(step[4], result.content, is_result=True)
                if unsigned is not None:
                    self._check(unsigned, reply.content)
                unsigned = None
            else:
                self._expect(False, "digest line", line)

    def _check(self, shown: str, original: str, *, is_result: bool = False) -> None:
        self.counts["runs"] += len(marks_in(shown, original)) + 1
        self._expect(is_faithful(shown, original, is_result=is_result), "quotation", shown)

    def _expect(self, holds: bool, kind: str, text: str) -> None:
        if not holds:
            self.faults.append(f"{kind}: {text[:300]!r}")


def _entries(digest: str) -> Iterator[tuple[str, str | None, str]]:
    """Each line, with any words that it quotes; or each fence's label and text."""
    lines = iter(digest.split("\n"))
    for line in lines:
        if not (opening := _OPENS.fullmatch(line)):
            yield line, None, ""
            continue
        inside = "\n".join(itertools.takewhile((opening[1] or opening[4]).__ne__, lines))
        yield (line, opening[2], inside) if opening[1] else (opening[3] + inside, None, "")


def _lists(shown: str, values: list[tuple[str, str]]) -> bool:
    """Whether a step's line has each of these values faithfully, or marks that some are missing."""
    if len(values) == 1 and is_faithful(shown, values[0][1]):
        return True
    if not values or shown == "[…]":
        return shown in ("", "[…]")
    (key, text), others = values[0], values[1:]
    if not shown.startswith(f"{key}="):
        return shown.endswith(", […]") and _lists(shown, others)
    start = len(key) + 1
    ends = [*(comma.start() for comma in re.finditer(", ", shown)), len(shown)]
    return any(is_faithful(shown[start:e], text) and _lists(shown[e + 2 :], others) for e in ends)


def _values(call: ToolCall) -> dict[str, str]:
    if call.malformed:
        return {"": call.raw}
    return {
        key: v if isinstance(v, str) else json.dumps(v, separators=(",", ":"), ensure_ascii=False)
        for key, v in call.args.items()
    }


def _text(message: Message) -> str:
    calls = [f"{c.name}: {c.raw or c.arguments}" for c in getattr(message, "tool_calls", ())]
    return "\n".join(filter(None, [message.content, *calls]))
