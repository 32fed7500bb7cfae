"""The ways to get from a history to what is sent. Each takes the history as dicts."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import agent_context_manager
import context_compressor
from agent_context_manager.tokenizers import Tokenizer

from benchmarks.growth.workload import Json
from longthread import ContextManager, Thread, compress
from longthread.tokens import DEFAULT_ENCODER, count_tokens
from longthread.wire import dicts

BUDGET = 96_000

Batches = Callable[[list[Json]], Iterator[list[Json]]]


def at_once(messages: list[Json]) -> Iterator[list[Json]]:
    yield messages


def by_step(messages: list[Json]) -> Iterator[list[Json]]:
    """What is new at each model call."""
    start = 0
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            yield messages[start:index]
            start = index
    yield messages[start:]


def _thread(batches: Batches, messages: list[Json]) -> None:
    thread = Thread(compression_max_tokens=BUDGET)
    for batch in batches(messages):
        thread.extend(message for _, message in dicts.read(batch, start=len(thread)))
        thread.fit()


def _manage(factory: Callable[..., Any], batches: Batches, messages: list[Json]) -> None:
    manager = factory(max_tokens=BUDGET)
    for batch in batches(messages):
        manager.add_messages(batch)
        manager.get_context()


class _Exact(Tokenizer):
    """Our tokenizer, lent to the peer."""

    def count_tokens(self, text: str) -> int:
        return count_tokens(DEFAULT_ENCODER, text)


_MANAGERS = {
    "`ContextManager`": ContextManager,
    "agent-context-manager": agent_context_manager.ContextManager,
    "agent-context-manager with tiktoken": partial(
        agent_context_manager.ContextManager, model="gpt-4o"
    ),
    "agent-context-manager with our tokenizer": partial(
        agent_context_manager.ContextManager, tokenizer=_Exact()
    ),
}
_WAYS = {"at once": at_once, "step by step": by_step}

SUBJECTS: dict[str, Callable[[list[Json]], object]] = {
    **{f"`Thread`, {way}": partial(_thread, batches) for way, batches in _WAYS.items()},
    **{
        f"{name}, {way}": partial(_manage, factory, batches)
        for name, factory in _MANAGERS.items()
        for way, batches in _WAYS.items()
    },
    "`compress()`": compress,
    "agent-ctx-compress": context_compressor.compress,
}
