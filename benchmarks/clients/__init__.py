"""One small adapter per library. A process imports only the one that it measures."""

import pkgutil
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, Protocol

MODEL = "gpt-4.1"
API_KEY = "unused"
SYSTEM_PROMPT = "You are a careful engineer. Use the tools when they help."

Tools = Sequence[Callable[..., Any]]
History = Sequence[tuple[str, str]]  # what the user said, and the reply

CLIENTS = {
    "Longthread": "longthread:Client",
    "agno, list": "agno:ListClient",
    "agno, session": "agno:SessionClient",
    "LangChain": "langchain:Client",
    "Pydantic AI": "pydantic_ai:Client",
    "Agents SDK": "openai_agents:Client",
    "Bare": "bare:Client",
}
NO_BLOCKING_STREAM = ("Agents SDK",)


class Conversation(Protocol):
    """Each method takes one turn, runs any tools, and keeps the turn for the next."""

    def ask(self, text: str) -> str: ...
    async def aask(self, text: str) -> str: ...
    def stream(self, text: str) -> Iterator[str]: ...
    def astream(self, text: str) -> AsyncIterator[str]: ...


class Client(Protocol):
    def start(self, history: History = (), budget: int | None = None) -> Conversation:
        """`budget` is in tokens, for a library that has one."""


def open_client(name: str, url: str, tools: Tools) -> Client:
    return pkgutil.resolve_name(f"{__name__}.{CLIENTS[name]}")(url, tools)
