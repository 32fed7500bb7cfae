"""Long sessions: making them, and resuming them."""

import gc
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from benchmarks.clients import MODEL, SYSTEM_PROMPT
from benchmarks.overhead.workload import message
from longthread import (
    Agent,
    AIMessage,
    ChatProject,
    ChatSession,
    HumanMessage,
    ScriptedModel,
    Usage,
)
from longthread.store import codec

NAME = "long"
_REPLY = AIMessage(usage=Usage(80_000, 160, 79_000), provider="openai", model=MODEL, api="chat")


def grow(session: ChatSession, messages: int) -> None:
    """Turn by turn under the default budget, so that the log has all its compactions."""
    thread = session.thread
    while (n := len(thread)) < messages:
        thread.append(HumanMessage(message(f"q{n}")))
        thread.fit()
        fields = {"id": f"ai{n:06}", "created": time.time(), "finish_reason": "stop"}
        thread.append(replace(_REPLY, content=message(f"a{n}"), **fields))


def save(session: ChatSession, db: str) -> float:
    """Returns the size of the file over that of the messages' text."""
    project = ChatProject.create("bench", db=db)
    session.promote_to(project, NAME)
    project.database.engine.dispose()  # which folds the write-ahead log into the file
    return Path(db).stat().st_size / sum(len(m.content.encode()) for m in session.thread)


class Resumer:
    """Times are CPU seconds, with the imports and the tokenizer loaded."""

    def __init__(self, db: str) -> None:
        self._db = db
        ChatProject.get(name="bench", db=db)
        Agent(ScriptedModel("ok")).invoke(message("warm-up") * 200)

    def bare(self) -> float:
        gc.collect()
        start = time.process_time()
        with closing(sqlite3.connect(self._db)) as connection:
            rows = connection.execute(
                "SELECT data FROM longthread_entries ORDER BY session, position"
            )
            entries = [codec.decode(data) for (data,) in rows]
        spent = time.process_time() - start
        del entries  # freeing them is no part of it
        return spent

    def resume(self) -> float:
        asked: list[float] = []
        model = ScriptedModel(lambda _: asked.append(time.process_time()) or "ok")
        gc.collect()
        start = time.process_time()
        session = ChatSession.load(project="bench", name=NAME, db=self._db)
        session.append(HumanMessage("Where were we?"))
        session.invoke(Agent(model, system_prompt=SYSTEM_PROMPT))
        return asked[0] - start
