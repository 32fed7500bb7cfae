"""The context engine and `recall`, for LangChain's `create_agent`."""

import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import BaseMessage
from langchain_core.tools import StructuredTool, ToolException

from longthread.agent.langchain.mirror import Mirror
from longthread.context import recall
from longthread.context.hide_rules import ToolResultHideRule
from longthread.context.view import View
from longthread.errors import BadRequestError, ConfigError
from longthread.messages import langchain
from longthread.models.langchain import typed
from longthread.thread import Thread
from longthread.thread.fitter import Fitting

_Request = ModelRequest[Any]
_Response = ModelResponse[Any]


class LangChainMiddleware(AgentMiddleware[Any, Any]):
    """Fits each request to the budget. The agent's state keeps every message as it was.

    Args:
        max_tokens: The most that a request may hold; by default as for a `Thread`.
        max_conversations: How many to keep in memory. Others are rebuilt from their state.
    """

    def __init__(
        self,
        max_tokens: int | None = None,
        *,
        tool_hide_rules: Sequence[ToolResultHideRule] = (),
        max_conversations: int = 64,
    ) -> None:
        if type(max_conversations) is not int or max_conversations < 1:
            raise ConfigError(f"max_conversations must be 1 or more, not {max_conversations!r}")
        self._blank = Thread(
            compression_max_tokens=max_tokens, tool_hide_rules=list(tool_hide_rules)
        )
        self._mirrors: deque[Mirror] = deque(maxlen=max_conversations)
        self._lock = threading.Lock()
        self.tools = [
            StructuredTool.from_function(
                self._recall,
                name=recall.NAMES[0],
                description=recall.DESCRIPTION,
                handle_tool_error=True,
            )
        ]

    def wrap_model_call(
        self, request: _Request, handler: Callable[[_Request], _Response]
    ) -> _Response:
        with self._fitting(request) as fitting:
            while True:
                with _attempt(request, fitting) as (fitted, view):
                    return _stamped(handler(fitted), view)

    async def awrap_model_call(
        self, request: _Request, handler: Callable[[_Request], Awaitable[_Response]]
    ) -> _Response:
        with self._fitting(request) as fitting:
            while True:
                with _attempt(request, fitting) as (fitted, view):
                    return _stamped(await handler(fitted), view)

    @contextmanager
    def _fitting(self, request: _Request) -> Iterator[Fitting]:
        with self._lock:
            if mirror := self._nearest(request.messages):
                self._mirrors.remove(mirror)  # while it is in use, so that no two runs share it
        mirror = mirror or Mirror(self._blank.copy())
        try:
            yield mirror.follow(request)
        finally:
            with self._lock:
                self._mirrors.append(mirror)

    def _nearest(self, messages: Sequence[BaseMessage]) -> Mirror | None:
        """The mirror that has seen most of these messages, and no others."""
        opening = (mirror for mirror in self._mirrors if mirror.opens(messages))
        return max(opening, key=lambda mirror: len(mirror.seen), default=None)

    def _recall(
        self,
        runtime: ToolRuntime[Any, Any],
        id: str = "",
        query: str = "",
        lines: Annotated[str | int, "A range such as 10-40"] = "",
        page: int = 1,
    ) -> str:
        messages = runtime.state["messages"]
        try:
            with self._lock:
                mirror = self._nearest(messages)
                if mirror and len(mirror.seen) >= len(messages) - 1:  # all but this call
                    return mirror.thread.recall(id, query, str(lines), page)
            mirror = Mirror(self._blank.copy())  # resumed after a restart, or pushed out
            for message in messages:
                mirror.add(message)
            return mirror.thread.recall(id, query, str(lines), page)
        except ValueError as error:
            raise ToolException(f"Error: {error}") from None


@contextmanager
def _attempt(request: _Request, fitting: Fitting) -> Iterator[tuple[_Request, View]]:
    """Give a request that fits. An overflow is swallowed, and makes the next one smaller."""
    view = fitting.view()
    lead = [message.id for message in view.budget.lead]
    sent: list[Any] = [langchain.encode(m) for m in view.messages if m.id not in lead]
    try:
        yield request.override(messages=sent), view
    except Exception as error:
        failure = typed(error)
        if not (isinstance(failure, BadRequestError) and fitting.retry(failure)):
            raise


def _stamped(response: _Response, view: View) -> _Response:
    """Note which prefix thinking was signed against, where a checkpoint will keep it."""
    for message in response.result:
        if langchain.signed_in(message):
            message.response_metadata[langchain.PREFIX_KEY] = view.fingerprint
    return response
