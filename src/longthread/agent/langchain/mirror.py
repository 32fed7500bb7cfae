"""A thread that follows the messages in a LangGraph state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from longthread.messages import AIMessage, Message, derived_id, langchain, to_json
from longthread.models.langchain import LangChainModel
from longthread.thread import Thread
from longthread.thread.fitter import Fitter, Fitting, Preamble


class Mirror:
    """Only a cache: all that it holds can be worked out again from the messages."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self._fitter: Fitter
        self.seen: list[BaseMessage] = []
        self._repeats: Counter[str] = Counter()
        self._model: object = None
        self._prompt: SystemMessage | None = None
        self._lead: tuple[Message, ...] = ()
        self._offer: object = None
        self._schemas = ""
        self._unanswered: Fitting | None = None

    def opens(self, messages: Sequence[BaseMessage]) -> bool:
        """Whether the messages only add to those seen. Within a run it just compares pointers."""
        start = messages[: len(self.seen)]
        if len(start) < len(self.seen):
            return False
        return start == self.seen or all(map(_alike, reversed(start), reversed(self.seen)))

    def follow(self, request: ModelRequest[Any]) -> Fitting:
        """Take in what is new, and fit it.

        Each reply is preceded by the view that it answered, so a mirror that starts late takes
        the same decisions as one that was always there.
        """
        self._configure(request)
        for message in request.messages[len(self.seen) :]:
            decoded = self._decode(message)
            if isinstance(decoded, AIMessage):
                answered = self._unanswered or self._begin()
                answered.view()
                answered.accept(decoded)
            self._unanswered = None
            self.thread.log.append(decoded)
        self.seen = list(request.messages)  # a checkpoint gives equal objects, not the same ones
        self._unanswered = self._begin()
        return self._unanswered

    def add(self, source: BaseMessage) -> None:
        self.thread.log.append(self._decode(source))

    def _decode(self, source: BaseMessage) -> Message:
        # By content, since neither its id nor its place need be the same in the next request.
        calls = [call["id"] for call in getattr(source, "tool_calls", ())]
        id = derived_id(str([source.content, calls, getattr(source, "tool_call_id", "")]))
        self._repeats[id] += 1
        id = derived_id(id, str(self._repeats[id]))
        while id in self.thread.log.history.messages:
            id = derived_id(id)
        self.seen.append(source)
        return langchain.decode(source, id)

    def _begin(self) -> Fitting:
        return self._fitter.begin(self.thread, Preamble(self._lead, self._schemas))

    def _configure(self, request: ModelRequest[Any]) -> None:
        """Other middleware may change any of these from step to step."""
        if request.model is not self._model:
            self._model, self._fitter = request.model, Fitter(LangChainModel(request.model))
        if (prompt := request.system_message) != self._prompt:
            self._prompt, self._lead = prompt, (langchain.decode(prompt),) if prompt else ()
        if (offer := (list(request.tools), request.response_format)) != self._offer:
            schemas = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in offer[0]]
            if reply := getattr(request.response_format, "schema", None):
                schemas.append(
                    reply if isinstance(reply, dict) else TypeAdapter(reply).json_schema()
                )
            self._offer, self._schemas = offer, to_json(schemas).decode()


def _alike(first: BaseMessage, second: BaseMessage) -> bool:
    """But for their ids, which LangGraph makes afresh for a history that is sent without any."""
    return vars(first) | {"id": None} == vars(second) | {"id": None}
