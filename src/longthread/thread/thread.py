"""The conversation that users hold."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, Unpack, cast, overload

from msgspec.structs import replace

from longthread import runtime
from longthread.context.budget import Budget
from longthread.context.engine import Engine
from longthread.context.entries import Instructed, Removed, Restored
from longthread.context.hide_rules import ToolResultHideRule
from longthread.context.recall import recall
from longthread.context.view import View
from longthread.errors import ConfigError, MessageError
from longthread.messages import (
    AIMessage,
    Message,
    StreamEvent,
    SystemMessage,
    TokenCalculator,
    ToolCall,
    Usage,
    calculator,
    new_id,
)
from longthread.profiles import Profile
from longthread.thread.branch import Branches
from longthread.thread.budgeting import NamedModel, Preamble
from longthread.thread.fitter import Fitter
from longthread.thread.invocation import AgentInvoke, Runner
from longthread.thread.log import Log, LogEntry, Spent
from longthread.thread.options import ThreadOptions, ThreadSettings
from longthread.thread.placeholders import all_hidings, due_to_persist, masked, original_of
from longthread.thread.preview import Previewer
from longthread.tokens import DEFAULT_ENCODER
from longthread.validation import NEAR_MISS, nearest
from longthread.wire import dicts

if TYPE_CHECKING:
    from longthread.thread.invocation import Reply

# For a thread that no agent has run: counts are taken as they are.
_NO_MODEL = Fitter(NamedModel(), Profile(scale=1.0))
_ATTRIBUTES = ("options", "log", "incognito", "_previewer")
_OPTIONS = frozenset(field.name for field in dataclasses.fields(ThreadOptions))


class Thread(Sequence[Message]):
    """A conversation of any length, which reads like the list of its messages.

    Each key of `ThreadSettings` is a keyword argument, and an attribute that can be set.

    Attributes:
        incognito: No agent's long-term memory is written or read for it, or for its copies.
    """

    incognito = False

    def __init__(
        self,
        thread: Iterable[Message | Mapping[str, Any]] | None = None,
        **options: Unpack[ThreadSettings],
    ) -> None:
        self.options = ThreadOptions(**options)
        self.log = Log()
        self._previewer = Previewer(self.log)
        self.extend(thread or ())

    def __getattr__(self, name: str) -> Any:
        if name in _OPTIONS:
            return getattr(self.options, name)
        raise AttributeError(f"'Thread' object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OPTIONS:
            self.log.last_request = None
            options = dataclasses.replace(self.options, **{name: value})
            if name in ("tool_hide_rules", "persist_tool_hides") and not self.log.active.children:
                self._log_due_hidings()  # they are to outlive their rules
            if self.log.journal:
                self.log.journal.configure(options, name)
            name, value = "options", options
        elif name not in _ATTRIBUTES and (meant := nearest(name, _OPTIONS, NEAR_MISS)):
            raise ConfigError(f"Thread has no option {name!r}; did you mean {meant}?")
        super().__setattr__(name, value)

    # Reading

    @property
    def messages(self) -> list[Message]:
        """All messages of the active branch, the system message first."""
        with self.log:
            history = self.log.history
            hidden = all_hidings(history, self.options)
            messages = [*filter(None, [history.system]), *history.messages.values()]
            return [masked(m, hidden) for m in messages] if hidden else messages

    @property
    def thread(self) -> Self:
        """The stored messages, as against a view of them: the thread itself."""
        return self

    @property
    def branch(self) -> Branches:
        return Branches(self)

    def __len__(self) -> int:
        history = self.log.history
        return len(history.messages) + (history.system is not None)

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)

    def __reversed__(self) -> Iterator[Message]:
        return reversed(self.messages)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> Thread: ...
    def __getitem__(self, index: int | slice) -> Message | Thread:
        if isinstance(index, slice):
            return self._like(self.messages[index])
        with self.log:
            history, length = self.log.history, len(self)
            if not -length <= index < length:
                raise IndexError(f"the thread has {length} messages, and none at {index}")
            from_end = length - 1 - index % length
            found = next(
                islice(reversed(history.messages.values()), from_end, None), history.system
            )
            return masked(cast(Message, found), all_hidings(history, self.options))

    def index(self, value: Any, start: int = 0, stop: int = sys.maxsize) -> int:
        return self.messages.index(value, start, stop)  # Sequence's own would be quadratic

    def __repr__(self) -> str:
        return f"<Thread of {len(self)} messages>"

    def _repr_html_(self) -> str:
        from longthread.messages.display import thread_html

        return thread_html(self.messages)

    @property
    def pending_calls(self) -> list[ToolCall]:
        """The calls at the end that have not been run: approve, decline or resume them."""
        return self.log.history.pending

    @property
    def usage(self) -> Usage:
        """The tokens of every model call, on all branches and for notes too."""
        return sum((reply.usage for reply in self._paid_replies()), Usage())

    @property
    def cost(self) -> float | None:
        """What those calls cost in US dollars; None if any model's price is unknown."""
        costs = [reply.cost for reply in self._paid_replies()]
        return None if None in costs else sum(filter(None, costs), 0.0)

    def token_count(self) -> int:
        """The tokens of all messages, however few of them the model sees."""
        return self._counter.count(self.messages)

    def messages_for_model(self) -> list[Message]:
        """The view that the model gets next, under the budget of the last run if there was one."""
        return self.view().messages

    def view(self) -> View:
        """`messages_for_model()` with its size and budget."""
        with self.log:
            return self._previewer.view(self.options.policy, self._budget())

    def recall(
        self,
        id: str | None = None,
        query: str | None = None,
        lines: str | None = None,
        page: int | None = None,
    ) -> str:
        """What the model's `recall` tool does: read a message by its id, or search the branch."""
        with self.log:
            return recall(self.log.history, self._budget(), id, query, lines, page)

    # Writing

    def append(self, message: Message) -> Message:
        """Add a message; a system message replaces the earlier one. Returns it as it is stored."""
        if not isinstance(message, Message):
            kind = type(message).__name__
            raise MessageError(f"a thread holds messages, such as HumanMessage(text), not {kind}")
        with self.log:
            if isinstance(message, SystemMessage):
                self.log.append(Instructed(message))
                return message
            message = original_of(message)
            while message.id in self.log.history.messages:
                message = replace(message, id=new_id())
            self.log.append(message)
            return message

    def extend(self, messages: Iterable[Message | Mapping[str, Any]]) -> None:
        """Add messages, or OpenAI's dicts. Several system messages are joined, so none is lost."""
        if isinstance(messages, str | Mapping | Message):
            raise MessageError(f"give a list of messages, not a {type(messages).__name__}")
        given = [_as_message(item, index) for index, item in enumerate(messages)]
        systems = [message for message in given if isinstance(message, SystemMessage)]
        if len(systems) > 1:
            given.append(systems[0].with_text("\n\n".join(m.content for m in systems)))
        with self.log:
            for message in given:
                self.append(message)

    def pop(self, index: int = -1) -> Message:
        """Take a message out of the conversation and of long-term memory. The log keeps it."""
        with self.log:
            message = self[index]
            is_system = isinstance(message, SystemMessage)
            self.log.append(Instructed(None) if is_system else Removed((message.id,)))
        self.log.forget([message])
        return message

    def clear_messages(self, *, forget: bool = True) -> None:
        """Take out all but the system message. With `forget=False`, memory keeps what it has."""
        with self.log:
            messages = dict(self.log.history.messages)
            self.log.append(Removed(tuple(messages)))
        if forget:
            self.log.forget(list(messages.values()))

    def fit(self) -> View:
        """`view()` with its decisions logged, for a loop that calls a model itself."""
        with self.log:
            if self.log.active.children:  # a decision here would fork
                return self.view()
            return Engine(self.log.history, self.options.policy, self.log.append).view(
                self._budget()
            )

    def add_tool_hide_rule(self, rule: ToolResultHideRule) -> None:
        self.tool_hide_rules = (*self.options.tool_hide_rules, rule)

    def remove_tool_hide_rule(self, *, tool_name: str, server: str | None = None) -> None:
        rules = self.options.tool_hide_rules
        self.tool_hide_rules = tuple(
            r for r in rules if (r.tool_name, r.server) != (tool_name, server)
        )

    def restore_hidden_tool_messages(self) -> int:
        """Restore results hidden with `persist`, and say how many. Views still follow the rules."""
        with self.log:
            self._log_due_hidings()
            hidden = self.log.history.hidden.values()
            if ids := tuple(entry.id for entry in hidden if entry.persist):
                self.log.append(Restored(ids))
            return len(ids)

    # Operators

    def __ror__(self, other: Message) -> Self:
        if not isinstance(other, Message):
            return NotImplemented
        self.append(other)
        return self

    def __or__(self, agent: Runner) -> Reply:
        """Run the agent. Inside an event loop, the result is also awaitable, and runs lazily."""
        if not hasattr(agent, "ainvoke"):
            return NotImplemented
        return cast(
            "Reply", AgentInvoke(self, agent) if runtime.running_loop() else agent.invoke(self)
        )

    def __add__(self, other: Thread) -> Thread:
        """A new thread with this one's options and both threads' messages."""
        if not isinstance(other, Thread):
            return NotImplemented
        joined = self.copy()
        joined.incognito |= other.incognito
        joined.extend(other)
        return joined

    def __rshift__(self, message: Message | None) -> Thread:
        """A new thread with only the system message and this message."""
        fresh = self._like(filter(None, [self.log.history.system]))
        return fresh if message is None else message | fresh

    def copy(self) -> Thread:
        """An independent thread with the same log, and so the same ids, branches and views."""
        copy = self._like(())
        copy.log = self.log.copy()
        copy._previewer = Previewer(copy.log)
        return copy

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Thread:
        return self.copy()  # the entries are immutable

    def __getstate__(self) -> tuple[ThreadOptions, bool, list[LogEntry]]:
        """For other processes, such as Ray's. Like a copy, it leaves any session behind."""
        return self.options, self.incognito, self.log.entries[:]

    def __setstate__(self, state: tuple[ThreadOptions, bool, list[LogEntry]]) -> None:
        Thread.__init__(self)
        self.options, self.incognito, entries = state
        self.log.load(entries)

    def stream_events(self, agent: Runner) -> Generator[StreamEvent, None, None]:
        return agent.stream_events(self)

    def astream_events(self, agent: Runner) -> AsyncGenerator[StreamEvent, None]:
        return agent.astream_events(self)

    @property
    def _counter(self) -> TokenCalculator:
        return calculator(self.options.model_view_encoder or DEFAULT_ENCODER)

    def _budget(self) -> Budget:
        log, last = self.log, self.log.last_request
        own = tuple(filter(None, [log.history.system]))
        if last is None:
            return _NO_MODEL.budget(log, self.options.policy, Preamble(own, for_reply=False))
        system = own if last.has_own_system else last.budget.system
        return replace(last.budget, system=system, for_reply=False)

    def _log_due_hidings(self) -> None:
        with self.log:
            for hiding in due_to_persist(self.log.history, self.options):
                self.log.append(hiding)

    def _like(self, messages: Iterable[Message]) -> Thread:
        thread = Thread(messages)
        thread.options, thread.incognito = self.options, self.incognito
        return thread

    def _paid_replies(self) -> list[AIMessage]:
        entries = (e.reply if isinstance(e, Spent) else e for e in self.log.entries[:])
        return [e for e in entries if isinstance(e, AIMessage) and e.usage.total_tokens]


def _as_message(item: object, index: int) -> Message:
    if isinstance(item, Message):
        return item
    ((_, message),) = dicts.read([item], start=index)
    extra = dict(message.extra)
    metadata = extra.pop("metadata") if isinstance(extra.get("metadata"), dict) else {}
    return replace(message, id=new_id(), extra=extra, metadata=metadata)
