"""Whether the user has finished the thought."""

from __future__ import annotations

import asyncio
import warnings
from itertools import islice, takewhile

from pydantic import BaseModel

from longthread import runtime
from longthread.agent.agent import Conversation, as_thread
from longthread.agent.parser import Parser
from longthread.errors import ContextWarning
from longthread.memory.prompts import Prompts
from longthread.memory.roles import model_for
from longthread.messages import to_json
from longthread.models import Model, ModelSource, open_model
from longthread.validation import PositiveFloat, checked

_MOST_FRAGMENTS = 6  # so that a model that never says yes cannot silence the agent
_ENDING = 600  # characters of each message


class Verdict(BaseModel):
    end: bool


class EndDetector:
    """Asks a model whether the user's unanswered messages are ready for a reply.

    Args:
        model: By default `end_detector_model`, else the chat model.
        timeout: Seconds to wait. If the model is slower, or fails, the user has finished.
    """

    @checked(skip=("model",))
    def __init__(
        self,
        model: ModelSource | None = None,
        *,
        lang: str | None = None,
        timeout: PositiveFloat = 10,
    ) -> None:
        self._model = None if model is None else open_model(model, {})
        self._prompt = Prompts(lang).text("end_detector")
        self.timeout = timeout

    def is_finished(self, conversation: Conversation) -> bool:
        return runtime.run(self.ais_finished(conversation))

    async def ais_finished(self, conversation: Conversation, replying: Model | None = None) -> bool:
        """`replying` is the chat model, where the caller knows it."""
        turns = reversed(as_thread(conversation).log.history.turns)
        said = (turn.head for turn in turns if turn.head.role != "system" and not turn.call_ids)
        recent = list(islice(said, _MOST_FRAGMENTS + 2))
        waiting = len(list(takewhile(lambda message: message.role == "user", recent)))
        if not 0 < waiting < _MOST_FRAGMENTS:
            return True
        lines = [
            f"{message.role}{' (unanswered)' if age < waiting else ''}: "
            + to_json(message.content[-_ENDING:]).decode()
            for age, message in enumerate(recent[: waiting + 2])
        ]
        model = model_for("end_detector_model", self._model, replying)
        parser = Parser(model, schema=Verdict, system_prompt=self._prompt, max_attempts=1)
        try:
            await parser.model.prepare()  # a local model's start is not its thinking time
            async with asyncio.timeout(self.timeout):
                return (await parser.aparse("\n".join(reversed(lines)))).end
        except Exception as error:  # a model of the user's own may raise anything
            reason = str(error) or f"it took over {self.timeout} s"
            warnings.warn(f"the end detector failed: {reason}", ContextWarning, stacklevel=2)
            return True
