"""The context engine and `recall`, for LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, Generic, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.tools import StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from longthread.context import recall
from longthread.context.hide_rules import ToolResultHideRule
from longthread.context.view import View
from longthread.encoding import to_json
from longthread.errors import BadRequestError, needs_extra
from longthread.integrations.langchain.messages import PREFIX_KEY, decode, encode, signed_in
from longthread.integrations.langchain.model import LangChainModel, typed
from longthread.messages import Message, derived_id
from longthread.thread.budgeting import NamedModel, Preamble
from longthread.thread.fitter import Fitter, Fitting
from longthread.thread.follower import Follower, Followers
from longthread.thread.options import ThreadOptions
from longthread.validation import PositiveInt, checked

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.tools import ToolRuntime

T = TypeVar("T")
_Request = ModelRequest[Any]
_Response = ModelResponse[Any]


class LangChainMiddleware(AgentMiddleware[Any, Any]):
    """Fits each request to the budget. The agent's state keeps every message as it was.

    Args:
        max_tokens: The most that a request may hold; by default as for a `Thread`.
        max_conversations: How many to keep in memory. Others are rebuilt from their state.
    """

    @checked(skip=("tool_hide_rules",))
    def __init__(
        self,
        max_tokens: PositiveInt | None = None,
        *,
        tool_hide_rules: Sequence[ToolResultHideRule] = (),
        max_conversations: PositiveInt = 64,
    ) -> None:
        options = ThreadOptions(compression_max_tokens=max_tokens, tool_hide_rules=tool_hide_rules)
        self._policy = options.policy
        self._followers = Followers(max_conversations, _alike)
        # Other middleware may change any of these from step to step.
        self._fitter = _Latest(lambda model: Fitter(LangChainModel(model)))
        self._system = _Latest(lambda prompt: (decode(prompt),) if prompt else ())
        self._schemas = _Latest(_schemas)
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
        schemas = self._schemas.of((list(request.tools), request.response_format))
        preamble = Preamble(self._system.of(request.system_message), schemas)
        begin = partial(
            self._fitter.of(request.model).begin, policy=self._policy, preamble=preamble
        )
        with self._followers.borrow(_key(request.messages), request.messages) as follower:
            yield follower.follow(request.messages, _read, begin)

    def _recall(
        self,
        runtime: ToolRuntime[Any, Any],
        id: str = "",
        query: str = "",
        lines: Annotated[str | int, "A range such as 10-40"] = "",
        page: int = 1,
    ) -> str:
        messages = runtime.state["messages"]
        shared, follower = self._followers.nearest(_key(messages), messages)
        if not follower or shared < max(len(follower.seen), len(messages) - 1):  # all but this call
            follower = Follower()  # it was resumed after a restart, or pushed out
            for index, item in enumerate(messages):
                follower.add(*_read(item, index))
        log, last = follower.log, follower.log.last_request
        budget = last.budget if last else Fitter(NamedModel()).budget(log, self._policy, Preamble())
        try:
            return recall.recall(log.history, budget, id, query, str(lines), page)
        except ValueError as error:
            raise ToolException(f"Error: {error}") from None


@contextmanager
def _attempt(request: _Request, fitting: Fitting) -> Iterator[tuple[_Request, View]]:
    """Give a request that fits. An overflow is swallowed, and makes the next one smaller."""
    view = fitting.view()
    sent: list[Any] = list(map(encode, view.conversation))
    try:
        yield request.override(messages=sent), view
    except Exception as error:
        failure = typed(error)
        if not (isinstance(failure, BadRequestError) and fitting.retry(failure)):
            raise


def _stamped(response: _Response, view: View) -> _Response:
    """Note which prefix thinking was signed against, where a checkpoint will keep it."""
    for message in response.result:
        if signed_in(message):
            message.response_metadata[PREFIX_KEY] = view.fingerprint
    return response


class _Latest(Generic[T]):
    """A function that remembers its last result. LangChain's objects cannot be hashed."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function
        self._last: tuple[Any, T] | None = None

    def of(self, argument: Any) -> T:
        last = self._last
        if last is None or (last[0] is not argument and last[0] != argument):
            last = self._last = argument, self._function(argument)
        return last[1]


def _schemas(offered: tuple[list[Any], Any]) -> str:
    tools, response_format = offered
    schemas = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in tools]
    if reply := getattr(response_format, "schema", None):
        schemas.append(reply if isinstance(reply, dict) else TypeAdapter(reply).json_schema())
    return to_json(schemas).decode()


def _read(item: BaseMessage, index: int) -> list[Message]:
    """Its id follows from its content: neither its own id nor its place need stay the same."""
    calls = [call["id"] for call in getattr(item, "tool_calls", ())]
    id = derived_id(str([item.content, calls, getattr(item, "tool_call_id", "")]))
    return [decode(item, id)]


def _key(messages: Sequence[BaseMessage]) -> str:
    return str(messages[0].content) if messages else ""


def _alike(first: BaseMessage, second: BaseMessage) -> bool:
    """But for their ids, which LangGraph makes afresh for a history that is sent without any."""
    return first is second or vars(first) | {"id": None} == vars(second) | {"id": None}
