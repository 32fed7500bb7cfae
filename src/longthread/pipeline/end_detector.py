"""Decides whether the user has finished, or is about to send another message."""

from __future__ import annotations

import asyncio
import warnings
from itertools import islice, takewhile

from pydantic import BaseModel

from longthread import runtime
from longthread.agent.agent import Conversation, as_thread
from longthread.agent.parser import Parser
from longthread.encoding import to_json
from longthread.errors import ContextWarning
from longthread.memory.prompts import Prompts, model_for
from longthread.models import Model, ModelSource, open_model
from longthread.validation import PositiveFloat, checked

_MAX_UNANSWERED = 6  # A model that never says yes must not be able to silence the agent.
_EARLIER_MESSAGES = 2  # The exchange before the unanswered messages shows what they respond to.
_ENDING_CHARS = 600  # Only the end of a message shows whether it breaks off.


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
        """`replying` is the chat model, which is used if no other has been named."""
        turns = reversed(as_thread(conversation).log.history.turns)
        messages = (turn.head for turn in turns if turn.head.role != "system" and not turn.call_ids)
        recent = list(islice(messages, _MAX_UNANSWERED + _EARLIER_MESSAGES))
        unanswered = len(list(takewhile(lambda message: message.role == "user", recent)))
        if not 0 < unanswered < _MAX_UNANSWERED:
            return True
        lines = [
            f"{message.role}{' (unanswered)' if age < unanswered else ''}: "
            + to_json(message.content[-_ENDING_CHARS:]).decode()
            for age, message in enumerate(recent[: unanswered + _EARLIER_MESSAGES])
        ]
        model = model_for("end_detector_model", self._model, replying)
        parser = Parser(model, schema=Verdict, system_prompt=self._prompt, max_attempts=1)
        try:
            await parser.model.prepare()  # Starting a local model is not part of the timeout.
            async with asyncio.timeout(self.timeout):
                return (await parser.aparse("\n".join(reversed(lines)))).end
        except Exception as error:  # A custom model may raise anything.
            reason = str(error) or f"it took over {self.timeout} s"
            warnings.warn(f"the end detector failed: {reason}", ContextWarning, stacklevel=2)
            return True
