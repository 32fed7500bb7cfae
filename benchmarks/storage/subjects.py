"""Stored conversations that take turns with the mock. Each lives in a process of its own."""

import asyncio
import gc
import time
from abc import ABC, abstractmethod

from benchmarks.clients import API_KEY, MODEL, SYSTEM_PROMPT, History
from benchmarks.overhead.workload import message


class Subject(ABC):
    def __init__(self) -> None:
        self._runner = asyncio.Runner()

    @abstractmethod
    async def begin(self, name: str, history: History) -> None: ...

    @abstractmethod
    async def ask(self, text: str) -> None: ...

    def open(self, name: str, history: History = ()) -> None:
        """Get a session under way."""
        self._runner.run(self.begin(name, history))
        self._runner.run(self.ask(message("warm-up")))
        gc.collect()

    def turn(self, seed: int, turns: int) -> float:
        """The mean CPU seconds of that many turns."""
        texts = [message(f"{seed} {n}") for n in range(turns)]

        async def timed() -> float:
            start = time.process_time()
            for text in texts:
                await self.ask(text)
            return (time.process_time() - start) / turns

        return self._runner.run(timed())


class Longthread(Subject):
    def __init__(self, url: str, db: str, budget: int | None = None) -> None:
        from longthread import Agent, ChatProject

        super().__init__()
        self._agent = Agent(MODEL, base_url=url, api_key=API_KEY, system_prompt=SYSTEM_PROMPT)
        self._project, self._budget = ChatProject.open("bench", db=db), budget

    async def begin(self, name: str, history: History) -> None:
        from longthread import AIMessage, HumanMessage

        self._session = self._project.open_session(name, compression_max_tokens=self._budget)
        self._session.thread.extend(m for q, a in history for m in (HumanMessage(q), AIMessage(a)))

    async def ask(self, text: str) -> None:
        from longthread import HumanMessage

        await self._session.aappend(HumanMessage(text))
        await self._session.ainvoke(self._agent)


class OpenAIAgents(Subject):
    def __init__(self, url: str, db: str) -> None:
        import agents
        import openai

        super().__init__()
        agents.set_tracing_disabled(True)
        client = openai.AsyncOpenAI(base_url=url, api_key=API_KEY)
        model = agents.OpenAIChatCompletionsModel(MODEL, client)
        self._agent, self._db = agents.Agent("bench", instructions=SYSTEM_PROMPT, model=model), db

    async def begin(self, name: str, history: History) -> None:
        import agents

        self._session = agents.SQLiteSession(name, self._db)
        said = (zip(("user", "assistant"), pair, strict=True) for pair in history)
        await self._session.add_items([{"role": r, "content": c} for pair in said for r, c in pair])

    async def ask(self, text: str) -> None:
        import agents

        await agents.Runner.run(self._agent, text, session=self._session)
