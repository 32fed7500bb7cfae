"""An agent that works on a stored session until it is killed, and reports each thing it does."""

import contextlib
import os
import random
import signal
import time
import uuid
from multiprocessing.connection import Connection

from benchmarks.crash.forks import WAYS
from longthread import (
    Agent,
    ChatSession,
    HumanMessage,
    ScriptedModel,
    ThreadConflictError,
    ToolCall,
)
from longthread.messages import Request
from longthread.wire.chat import dicts as chat
from tests.support.checks import fault_in

_HUNG_SECONDS = 60  # after which a child ends itself, and the trial fails


def work(db: str, ids: tuple[str, str], way: int, seed: float, witness: Connection) -> None:
    """What is sent down the pipe outlives the process. The second session is for bystanders."""
    os.register_at_fork(after_in_child=lambda: signal.alarm(_HUNG_SECONDS))
    try:
        _work(db, ids, way, seed, witness)
    finally:
        witness.send(("failed", None))


def _work(db: str, ids: tuple[str, str], way: int, seed: float, witness: Connection) -> None:
    chance = random.Random(seed)

    def act(token: str) -> str:
        witness.send(("ran", token))
        time.sleep(chance.uniform(0, 0.002))
        return f"{token} is done. " * chance.randint(1, 20)

    def reply(request: Request) -> str | list[ToolCall]:
        witness.send(("asked", fault_in(list(map(chat.encode, request.messages)))))
        calls = [ToolCall("act", {"token": uuid.uuid4().hex}) for _ in range(chance.randint(0, 3))]
        return calls or "That is done."

    def acknowledge(id: str) -> None:
        witness.send(("acknowledged", id))

    def write_beside() -> None:
        with contextlib.suppress(ThreadConflictError):  # the other side of a fork was quicker
            beside.refresh()
            acknowledge(beside.append(HumanMessage("Meanwhile.")).id)

    beside = ChatSession.load(ids[1], db=db)
    WAYS[way](write_beside)
    witness.send(("began", os.getpid()))
    session = ChatSession.load(ids[0], db=db)
    agent = Agent(ScriptedModel(reply), tools=[act])
    while True:
        for event in session.stream_events(agent):
            if event.kind == "tool_call":
                acknowledge(event.call.id)
            elif event.kind == "tool_result":
                acknowledge(event.result.id)
        acknowledge(session.thread[-1].id)
        acknowledge(session.append(HumanMessage("Carry on.")).id)
