"""Agent replicas that keep their conversations in PostgreSQL, so that any can serve any.

export LONGTHREAD_DB=postgresql://... LONGTHREAD_CHAT_MODEL=openai/gpt-4.1 OPENAI_API_KEY=...
serve run examples.scale_out:app
curl localhost:8000 --json '{"session": "ada", "id": "m1", "text": "Hello"}'
"""

import os
from datetime import UTC, datetime

from longthread import Agent, AIMessage, ChatProject, HumanMessage, chainable


def now() -> str:
    """The date and time in UTC."""
    return datetime.now(UTC).isoformat()


@chainable(kind="agent", ray_options={"num_replicas": 2})
class Assistant:
    def __init__(self) -> None:
        self.agent = Agent(os.environ["LONGTHREAD_CHAT_MODEL"], tools=[now])
        self.project = ChatProject.open("support")

    async def run(self, request: dict[str, str]) -> str:
        """Answer a message. A client that gets no answer sends it again, under the same id."""
        session = await self.project.aopen_session(request["session"])
        if all(message.id != request["id"] for message in session.thread):
            await session.aappend(HumanMessage(request["text"], id=request["id"]))
        last = session.thread[-1]
        if isinstance(last, AIMessage) and last.finish_reason == "stop":
            return last.content
        return (await session.ainvoke(self.agent)).content


app = Assistant().compile(use_ray=True)
