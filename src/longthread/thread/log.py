"""The append-only log, and the tree of branches that it describes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Protocol

from msgspec import Struct

from longthread import forks, runtime
from longthread.context.budget import Budget
from longthread.context.entries import Compacted, Entry, Instructed, Removed
from longthread.context.history import History
from longthread.errors import StorageError
from longthread.messages import AIMessage, CompressedMessage, Message, new_id
from longthread.thread import interrupts
from longthread.thread.limits import Limits
from longthread.thread.options import ThreadOptions

ROOT = "root"


class Forked(Struct, frozen=True, tag="forked"):
    """A new active node, which shares the first `inherited` entries of its parent."""

    id: str
    parent_id: str
    inherited: int


class Switched(Struct, frozen=True, tag="switched"):
    """Another node is the active one."""

    id: str


class Spent(Struct, frozen=True, tag="spent"):
    """A reply that was paid for but is no part of the conversation, such as a note."""

    reply: AIMessage


class Calibrated(Struct, frozen=True, omit_defaults=True, tag="calibrated"):
    """How a model's count of this conversation differs from ours.

    Attributes:
        scale: Its tokens for each one that we count.
        unexplained: What it counted beyond that in the last request, such as a gateway's prompt.
        lasting: It did so in the request before too, so it will in the next.
    """

    model: str
    scale: float
    unexplained: int = 0
    lasting: bool = False


LogEntry = Entry | Forked | Switched | Spent | Calibrated
_LOG_WIDE_ENTRIES = (Forked, Switched, Spent, Calibrated)
_CHANGES = (Message, Instructed, Removed)


class LastRequest(Struct, frozen=True):
    """
    Attributes:
        has_own_system: Its system text was the conversation's own, and not an agent's.
    """

    budget: Budget
    has_own_system: bool


@dataclass(eq=False)
class BranchNode:
    """A stretch of the conversation, which a compaction or a fork began."""

    id: str
    parent_id: str | None = None
    children: list[str] = field(default_factory=list)
    inherited: int = field(default=0, repr=False)
    entries: list[Entry] = field(default_factory=list, repr=False)

    @property
    def compressed(self) -> CompressedMessage | None:
        """The digest that this node begins with, if a compaction began it."""
        first = self.entries[0] if self.entries else None
        view = first.view if isinstance(first, Compacted) else ()
        return next((item for item in view if isinstance(item, CompressedMessage)), None)


class Rememberer(Protocol):
    """Something through which long-term memory may hold a log's messages."""

    def forget(self, messages: Sequence[Message], /) -> None:
        """Erase what was remembered from them."""


class Journal(Rememberer, Protocol):
    """Where a log is stored."""

    def write(self, position: int, entries: Sequence[LogEntry], /) -> None:
        """Store all of them durably, or none. Raises ThreadConflictError if the place is taken."""

    def configure(self, options: ThreadOptions, name: str, /) -> None:
        """Store the option with this name."""


class Log:
    """Entries in the order they happened. All else here is derived from them.

    `with log:` is a transaction. It excludes other threads, and at its end stores what was added,
    or else takes it back and raises. `async with log:` stores without blocking the event loop, and
    its body must not await.

    Attributes:
        version: Changes whenever the conversation does, but not with decisions about its view.
        caller: The run that asked a model last.
        calibrations: The newest for each model.
        limits: For each model, what its refusals have taught.
        last_request: What views that are only read take their budget from.
        rememberers: The memories that hold messages of a log that has no journal.
    """

    def __init__(self) -> None:
        self.version = 0
        self.caller: object = None
        self.journal: Journal | None = None
        self.limits: dict[str, Limits] = {}
        self.last_request: LastRequest | None = None
        self.rememberers: set[Rememberer] = set()
        self._lock, self._storing = threading.RLock(), threading.Lock()
        self._opened_at = self._stored = 0
        self._releases: list[Callable[[], None] | None] = []  # of Ctrl-C, by open transaction
        self._history: History | None = None
        self.entries: list[LogEntry] = []
        self._reset()
        forks.register(self)

    def _reset(self) -> None:
        self.active = BranchNode(ROOT)
        self.nodes = {ROOT: self.active}
        self.calibrations: dict[str, Calibrated] = {}
        self._leave_branch()

    @property
    def history(self) -> History:
        """The state that the active branch's entries add up to."""
        with self._lock:
            if self._history is None:
                self._history = History(self.path_entries())
            return self._history

    def append(self, entry: LogEntry) -> None:
        """Add an entry to the active branch. A compaction, or a node with children, forks it."""
        with self:
            on_branch = not isinstance(entry, _LOG_WIDE_ENTRIES)
            try:
                if on_branch and (isinstance(entry, Compacted) or self.active.children):
                    self._add([Forked(new_id(), self.active.id, len(self.active.entries))])
                self._add([entry])
            except BaseException:  # if it were stored, it would fail every later load too
                self._cut(self._opened_at)
                raise

    def forget(self, messages: Sequence[Message]) -> None:
        """Erase what long-term memory holds of these messages."""
        for rememberer in filter(None, [self.journal, *self.rememberers]):
            rememberer.forget(messages)

    def load(self, entries: Sequence[LogEntry]) -> None:
        """Add entries exactly as another log has them, and without storing them."""
        with self._lock:
            self._add(entries)
            self._stored = len(self.entries)

    def copy(self, length: int | None = None) -> Log:
        """A log of all these entries or the first ones, which is stored nowhere."""
        copy = Log()
        copy.limits, copy.last_request = dict(self.limits), self.last_request
        copy.load(self.entries[:length])
        copy.calibrations = dict(self.calibrations)
        return copy

    def catch_up(self, read_from: Callable[[int], Sequence[LogEntry]]) -> None:
        """Take in what others have stored."""
        start = self._stored
        read = read_from(start)
        with self._storing, self._lock:
            if news := read[self._stored - start :]:  # less what was stored from here meanwhile
                self._cut(self._stored)
                self.load(news)

    def _add(self, entries: Sequence[LogEntry]) -> None:
        self.entries += entries
        self._fold(entries)

    def _fold(self, entries: Sequence[LogEntry]) -> None:
        for entry in entries:
            if isinstance(entry, _CHANGES):
                self.version += 1
            elif isinstance(entry, _LOG_WIDE_ENTRIES):
                self._follow(entry)
                continue
            elif isinstance(entry, Compacted):  # what was unexplained may have left the view
                self.calibrations = {
                    m: Calibrated(m, c.scale) for m, c in self.calibrations.items()
                }
            self.active.entries.append(entry)
            if self._history is not None:
                self._history.apply(entry)

    def _follow(self, entry: Forked | Switched | Spent | Calibrated) -> None:
        if isinstance(entry, Forked):
            parent = self.nodes[entry.parent_id]
            if parent is not self.active or entry.inherited < len(parent.entries):
                self._leave_branch()
            parent.children.append(entry.id)
            self.active = BranchNode(entry.id, parent.id, inherited=entry.inherited)
            self.nodes[entry.id] = self.active
        elif isinstance(entry, Switched):
            self._leave_branch()
            self.active = self.nodes[entry.id]
        elif isinstance(entry, Calibrated):
            self.calibrations[entry.model] = entry

    def _leave_branch(self) -> None:
        self.version += 1
        self._history = None

    # Transactions

    def __enter__(self) -> None:
        self._open(interrupts.hold() if self.journal else None)

    def __exit__(self, kind: object, *_: object) -> None:
        release = self._releases[-1]
        try:
            if store := self._close(kind):
                store()
        finally:
            if release:
                release()

    async def __aenter__(self) -> None:
        self._open(interrupts.hold() if self.journal and runtime.may_block() else None)

    async def __aexit__(self, kind: object, *_: object) -> None:
        if runtime.may_block():
            self.__exit__(kind)
        elif store := self._close(kind):
            await runtime.in_thread(store)

    def _open(self, release: Callable[[], None] | None) -> None:
        self._lock.acquire()
        if not self._releases:
            self._opened_at = len(self.entries)
        self._releases.append(release)

    def _close(self, failure: object) -> Callable[[], None] | None:
        """Leave a transaction, and return what remains to be done outside the lock."""
        if failure is KeyboardInterrupt:  # it can land anywhere, as between two running totals
            self._history = None
        self._releases.pop()
        entries, end = self.entries, len(self.entries)
        must_store = self.journal and not self._releases and end > self._opened_at
        self._lock.release()
        return partial(self._store, entries, end) if must_store else None

    def _store(self, entries: list[LogEntry], end: int) -> None:
        with self._storing:
            # By identity: an equal entry of another writer's may have taken its place.
            if len(self.entries) < end or self.entries[end - 1] is not entries[end - 1]:
                raise StorageError("this was not stored: another write came first, or failed")
            if self.journal and end > self._stored:
                try:
                    self.journal.write(self._stored, entries[self._stored : end])
                except BaseException:
                    self._cut(self._stored)
                    raise
                self._stored = end

    def _cut(self, length: int) -> None:
        """Take back the later entries, which were never stored."""
        with self._lock:
            if len(self.entries) > length:
                self._rebuild(length)

    def _rebuild(self, length: int) -> None:
        self.entries = self.entries[:length]
        self._reset()
        self._fold(self.entries)

    def after_fork(self) -> None:
        """Take back what the parent's other threads had begun. It is the parent's to store."""
        self._storing = threading.Lock()
        if self._lock.acquire(blocking=False):
            if self.journal and not self._releases:
                self._cut(self._stored)
            self._lock.release()
            return
        whole = self._opened_at if self._releases else len(self.entries)
        self._lock, self._releases = threading.RLock(), []
        self._rebuild(self._stored if self.journal else whole)

    # The tree

    def path(self) -> list[BranchNode]:
        """The nodes from the root to the active one."""
        nodes = [self.active]
        while (parent_id := nodes[-1].parent_id) is not None:
            nodes.append(self.nodes[parent_id])
        return nodes[::-1]

    def path_entries(self) -> Iterator[Entry]:
        return chain.from_iterable(islice(node.entries, n) for node, n in self._path_segments())

    def fork_after(self, message: Message) -> Forked:
        """The entry that starts a branch just after the active one last took in a message."""
        *_, (node, index) = (
            (node, index)
            for node, length in self._path_segments()
            for index, entry in enumerate(islice(node.entries, length))
            if entry is message or getattr(entry, "message", None) is message
        )
        return Forked(new_id(), node.id, index + 1)

    def _path_segments(self) -> Iterator[tuple[BranchNode, int]]:
        path = self.path()
        lengths = [*(node.inherited for node in path[1:]), len(self.active.entries)]
        return zip(path, lengths, strict=True)
