"""The append-only log, and the tree of branches that it describes."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from msgspec import Struct

from longthread.context.entries import Compacted, Entry, Instructed, Removed, Spent
from longthread.context.history import History
from longthread.messages import CompressedMessage, Message, new_id

ROOT = "root"


class Forked(Struct, frozen=True, tag=True):
    """A new active node, which shares the first `inherited` entries of its parent."""

    id: str
    parent_id: str
    inherited: int


class Switched(Struct, frozen=True, tag=True):
    """Another node is the active one."""

    id: str


LogEntry = Entry | Forked | Switched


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


class Log:
    """Entries in the order they happened. All else here is derived from them.

    Attributes:
        version: Changes whenever the conversation does, but not with decisions about its view.
        asker: The run that asked a model last.
        lock: Blocking calls run the agent on another thread than their caller's.
    """

    def __init__(self) -> None:
        self.version = 0
        self.asker: object = None
        self.lock = threading.RLock()
        self.entries: list[LogEntry] = []
        self.active = BranchNode(ROOT)
        self.nodes = {ROOT: self.active}
        self._history: History | None = None

    @property
    def history(self) -> History:
        """The fold of the active branch."""
        with self.lock:
            if self._history is None:
                self._history = History(self.path_entries())
            return self._history

    def append(self, entry: LogEntry) -> None:
        """Add an entry to the active branch. A compaction, or a node with children, forks it."""
        grows = not isinstance(entry, Forked | Switched | Spent)
        with self.lock:
            if grows and (isinstance(entry, Compacted) or self.active.children):
                self.replay(Forked(new_id(), self.active.id, len(self.active.entries)))
            self.replay(entry)

    def replay(self, entry: LogEntry) -> None:
        """Add an entry exactly as another log has it."""
        self.entries.append(entry)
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
        else:
            self.version += isinstance(entry, Message | Instructed | Removed)
            self.active.entries.append(entry)
            if self._history is not None:
                self._history.apply(entry)

    def _leave_branch(self) -> None:
        self.version += 1
        self._history = None

    def path(self) -> list[BranchNode]:
        """The nodes from the root to the active one."""
        nodes = [self.active]
        while (parent_id := nodes[-1].parent_id) is not None:
            nodes.append(self.nodes[parent_id])
        return nodes[::-1]

    def path_entries(self) -> Iterator[Entry]:
        for node, length in self._stretches():
            yield from islice(node.entries, length)

    def fork_after(self, message: Message) -> Forked:
        """The entry that starts a branch just after a message of the active one."""
        node, index = next(
            (node, index)
            for node, length in self._stretches()
            for index, entry in enumerate(islice(node.entries, length))
            if entry is message or getattr(entry, "message", None) is message
        )
        return Forked(new_id(), node.id, index + 1)

    def _stretches(self) -> Iterator[tuple[BranchNode, int]]:
        path = self.path()
        lengths = [*(node.inherited for node in path[1:]), len(self.active.entries)]
        return zip(path, lengths, strict=True)
