"""An agent that works on a stored session until it is killed, and reports each thing it does."""

import random
import time
import uuid
from multiprocessing.connection import Connection

from longthread import Agent, ChatSession, HumanMessage, ScriptedModel, ToolCall
from longthread.messages import chat
from longthread.models.base import Request
from tests.checks import fault_in


def work(db: str, session_id: str, seed: float, witness: Connection) -> None:
    """What is sent down the pipe outlives the process."""
    chance = random.Random(seed)

    def act(token: str) -> str:
        witness.send(("ran", token))
        time.sleep(chance.uniform(0, 0.002))
        return f"{token} is done. " * chance.randint(1, 20)

    def reply(request: Request) -> str | list[ToolCall]:
        witness.send(("asked", fault_in(list(map(chat.encode, request.messages)))))
        calls = [ToolCall("act", {"token": uuid.uuid4().hex}) for _ in range(chance.randint(0, 3))]
        return calls or "That is done."

    witness.send(("began", None))
    session = ChatSession.load(session_id, db=db)
    agent = Agent(ScriptedModel(reply), tools=[act])

    def acknowledge(id: str) -> None:
        witness.send(("acknowledged", id))

    while True:
        for event in session.stream_events(agent):
            if event.kind == "tool_call":
                acknowledge(event.call.id)
            elif event.kind == "tool_result":
                acknowledge(event.result.id)
        acknowledge(session.thread[-1].id)
        acknowledge(session.append(HumanMessage("Carry on.")).id)
