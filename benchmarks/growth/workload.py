"""Histories in OpenAI's format: of many messages, or with one huge tool result."""

import json
import random
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

from benchmarks.long_run.workload import steps

Json = dict[str, Any]

_STEPS_PER_PART, _STEPS_PER_REQUEST = 250, 9


def conversation(size: int) -> list[Json]:
    """A coding agent's run, as in `long_run`, with a new request every 20 messages."""
    return list(islice(_messages(1 + size // (2 * _STEPS_PER_PART)), size))


def _messages(parts: int) -> Iterator[Json]:
    for number, step in enumerate(steps(_STEPS_PER_PART, parts)):
        if number % _STEPS_PER_REQUEST == 0:
            if number:
                yield {"role": "assistant", "content": f"Ticket {number - 1} is done."}
            yield {"role": "user", "content": f"Ticket {number}: fix empty input in {step.target}."}
        yield from _exchange(number, step.tool, step.target, step.output)


def _exchange(number: int, tool: str, path: str, output: str) -> list[Json]:
    function = {"name": tool, "arguments": json.dumps({"path": path})}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": f"Next I look at {path}.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output},
    ]


def huge_result(shape: str, megabytes: int) -> list[Json]:
    """A request, a call, and its result."""
    write, opening, separator, closing = SHAPES[shape]
    parts, left = [], megabytes * 10**6
    records = _records()
    while left > 0:
        parts.append(write(next(records)))
        left -= len(parts[-1]) + len(separator)
    output = opening + separator.join(parts) + closing
    request = {"role": "user", "content": "Which requests were slow?"}
    return [request, *_exchange(0, "read_log", "server.log", output)]


def _records() -> Iterator[Json]:
    chance = random.Random(0)
    for number in count():
        yield {
            "id": number,
            "level": "ERROR" if chance.random() < 0.001 else "INFO",
            "path": f"/orders/{chance.randrange(10**6)}",
            "trace": chance.randbytes(8).hex(),
            "ms": chance.randrange(900),
        }


_entry = "{id} {level} GET {path} trace={trace} took {ms} ms".format_map

# How to write a record, and what goes before, between and after the records.
SHAPES: dict[str, tuple[Callable[[Json], str], str, str, str]] = {
    "log lines": (_entry, "", "\n", ""),
    "one-line JSON": (json.dumps, "[", ", ", "]"),
    "one long line": (_entry, "", " ", ""),
}
