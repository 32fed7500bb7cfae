"""The messages and tools that every client is given."""

import functools
import random
from collections.abc import Callable
from typing import Any

from benchmarks.clients import History, Tools

MESSAGE_TOKENS = 160

_TOOL_NAMES = (
    "search_code", "search_docs", "search_issues", "search_logs", "search_mail",
    "search_orders", "search_people", "search_tests", "search_web", "search_wiki",
)  # fmt: skip
# Each is one token.
_WORDS = (
    "the", "a", "of", "to", "in", "is", "and", "that", "it", "for", "when", "with", "not", "we",
    "test", "server", "request", "fails", "after", "login", "cache", "value", "should", "return",
    "user", "session", "error", "file", "change", "before", "because", "database", "query", "new",
)  # fmt: skip


def pieces(seed: str, tokens: int = MESSAGE_TOKENS) -> tuple[str, ...]:
    """A text as a model streams it, one token at a time."""
    first, *rest = random.Random(seed).choices(_WORDS, k=tokens)
    return (first, *(f" {word}" for word in rest))


def message(seed: str) -> str:
    return "".join(pieces(seed))


def history(messages: int, seed: str) -> History:
    return [(message(f"{seed} q{n}"), message(f"{seed} a{n}")) for n in range(messages // 2)]


def calls(steps: int) -> tuple[tuple[str, dict[str, Any]], ...]:
    return tuple(
        (_TOOL_NAMES[step % len(_TOOL_NAMES)], {"query": f"login failure {step}", "limit": 5})
        for step in range(steps)
    )


def tools(*, blocking: bool) -> Tools:
    return [_tool(name, blocking) for name in _TOOL_NAMES]


# Cached, so that after the warm-up a tool's own work is not measured.
_result = functools.cache(message)


def _tool(name: str, blocking: bool) -> Callable[..., Any]:
    def search(query: str, limit: int = 10, exact: bool = False) -> str:
        return _result(query)

    async def asearch(query: str, limit: int = 10, exact: bool = False) -> str:
        return _result(query)

    tool = search if blocking else asearch
    tool.__name__ = tool.__qualname__ = name
    tool.__doc__ = f"""Search the {name.removeprefix("search_")}, and return the best matches.

    Args:
        query: The words to look for.
        limit: The most matches to return.
        exact: Match the words only as a phrase.
    """
    return tool
