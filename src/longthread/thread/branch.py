"""A thread's tree of compactions and forks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from longthread import runtime
from longthread.context.entries import Instructed, Removed
from longthread.messages import Message
from longthread.thread.invocation import Runner
from longthread.thread.log import ROOT, BranchNode, Switched
from longthread.thread.placeholders import original_of

if TYPE_CHECKING:
    from longthread.thread.thread import Thread


class Branches:
    """The branches of one thread. Appending to a node that has children starts a new one."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._log = thread.log

    @property
    def nodes(self) -> Mapping[str, BranchNode]:
        return self._log.nodes

    @property
    def active(self) -> BranchNode:
        return self._log.active

    @property
    def active_id(self) -> str:
        return self.active.id

    @property
    def head(self) -> str:
        """The id of the root."""
        return ROOT

    @property
    def tail(self) -> str:
        """The id of the node that is reached from the active one by way of the newest children."""
        node = self.active
        while node.children:
            node = self.nodes[node.children[-1]]
        return node.id

    def parent(self, id: str) -> BranchNode | None:
        parent_id = self._node(id).parent_id
        return None if parent_id is None else self.nodes[parent_id]

    def children(self, id: str) -> list[BranchNode]:
        return [self.nodes[child] for child in self._node(id).children]

    def history(self) -> list[BranchNode]:
        """The nodes from the root to the active one."""
        return self._log.path()

    def switch_to(self, id: str) -> BranchNode:
        """Make the thread what it was at the end of a node."""
        if self._node(id) is not self.active:
            self._log.append(Switched(id))
        return self.active

    def switch_to_tail(self) -> BranchNode:
        return self.switch_to(self.tail)

    def fork(self, at: Message | str | int = -1) -> BranchNode:
        """Switch to a new branch that ends with a message, given as itself, its id or its index."""
        with self._log:
            id = self._thread[at].id if isinstance(at, int) else getattr(at, "id", at)
            messages, system = self._thread.messages, self._log.history.system
            ids = [message.id for message in messages]
            if id not in ids:
                raise KeyError(f"the active branch has no message {id!r}")
            place = ids.index(str(id))
            self._log.append(self._log.fork_after(original_of(messages[place])))
            # What was taken out or replaced since that message stays so.
            history, kept = self._log.history, set(ids[: place + 1])
            if gone := tuple(other for other in history.messages if other not in kept):
                self._log.append(Removed(gone))
            if history.system is not system:
                self._log.append(Instructed(system))
            return self.active

    def active_view(self) -> Thread:
        """What the model would be sent, as a thread of its own. Looking changes nothing."""
        return self._thread._like(self._thread.view().messages)

    def compress(self, agent: Runner) -> BranchNode | None:
        """Compact now. Returns the new node, or None if there is nothing before the tail."""
        return runtime.run(self.acompress(agent))

    async def acompress(self, agent: Runner) -> BranchNode | None:
        return self.active if await agent.acompact(self._thread) else None

    def _node(self, id: str) -> BranchNode:
        if id not in self.nodes:
            raise KeyError(f"the thread has no branch node {id!r}")
        return self.nodes[id]
