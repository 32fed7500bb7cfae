"""Takes turns through a client's async or blocking interface, and times them."""

import asyncio
import enum
import time
from collections.abc import Sequence

from benchmarks.clients import Conversation, open_client
from benchmarks.overhead import workload

Turns = Sequence[tuple[Conversation, str]]


class Mode(enum.Enum):
    ASYNC = "Async calls, async tools"
    MIXED = "Async calls, blocking tools"
    BLOCKING = "Blocking calls, blocking tools"


class Driver:
    """Lives in the client's process. Times are CPU seconds, over all of its threads."""

    def __init__(self, name: str, url: str, mode: Mode) -> None:
        self.client = open_client(name, url, workload.tools(blocking=mode is not Mode.ASYNC))
        self.runner = asyncio.Runner()  # one loop for all turns, so connections are kept
        self.replies: set[str] = set()
        self._blocking = mode is Mode.BLOCKING

    def take(self, turns: Turns, *, stream: bool = False) -> float:
        if not self._blocking:
            return self.runner.run(self.atake(turns, stream=stream))
        start = time.process_time()
        for chat, text in turns:
            self.replies.add("".join(chat.stream(text)) if stream else chat.ask(text))
        return time.process_time() - start

    async def atake(self, turns: Turns, *, stream: bool = False) -> float:
        start = time.process_time()
        for chat, text in turns:
            if stream:
                self.replies.add("".join([piece async for piece in chat.astream(text)]))
            else:
                self.replies.add(await chat.aask(text))
        return time.process_time() - start

    def pop_replies(self) -> set[str]:
        replies, self.replies = self.replies, set()
        return replies

    def close(self) -> None:
        self.runner.close()
