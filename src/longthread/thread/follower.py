"""Follows a conversation that someone else keeps, and sends whole with each request."""

from __future__ import annotations

import operator
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from longthread import forks
from longthread.context.entries import Removed
from longthread.messages import AIMessage, Message, Usage, derived_id
from longthread.thread.fitter import Fitting
from longthread.thread.log import Log

# Gives the messages in one item of the history, from the item and its index.
Reader = Callable[[Any, int], Iterable[Message]]


class Follower:
    """A log that is kept in step with an outside history.

    Attributes:
        seen: The items of that history so far, in whatever form the client has them.
        pending_request: The one that has gone to the model, so that the next reply is its answer.
    """

    def __init__(self, log: Log | None = None) -> None:
        self.log = log or Log()
        self.seen: list[Any] = []
        self._log_lengths = [0]  # after none of the items, after the first, and so on
        self.pending_request: Fitting | None = None

    def answered(self, reply: AIMessage) -> None:
        """Learn from the answer as the model gave it, since a client sends it back without usage.

        Counts start high, and are corrected only once a report conflicts with them. Until then the
        views depend on the history alone, so other processes make the same and keep the cache.
        """
        if fitting := self.pending_request:
            is_needed = self.log.calibrations or fitting.is_surprised_by(reply)
            fitting.accept(reply if is_needed else replace(reply, usage=Usage()))

    def add(self, message: Message) -> None:
        if (
            self.pending_request
            and self.pending_request.has_view
            and isinstance(message, AIMessage)
        ):
            message = self.pending_request.accept(message)
        self.pending_request = None
        while message.id in self.log.history.messages:
            message = replace(message, id=derived_id(message.id))
        self.log.append(message)

    def remove(self, message: Message) -> None:
        self.pending_request = None
        self.log.append(Removed((message.id,)))

    def follow(
        self, items: Sequence[Any], read: Reader, begin: Callable[[Log], Fitting]
    ) -> Fitting:
        """Take in the items beyond those seen, and begin the request that ends with them.

        The request before each reply is fitted too, so that a follower that starts late comes to
        the same decisions as one that was always there, given the same usage.
        """
        if (
            self.pending_request and not self.pending_request.has_view
        ):  # it failed, so nothing answers it
            self.pending_request = None
        for index in range(len(self.seen), len(items)):
            for message in read(items[index], index):
                if isinstance(message, AIMessage) and not self.pending_request:
                    self.pending_request = begin(self.log)
                    self.pending_request.view()
                elif self.pending_request and not isinstance(message, AIMessage):
                    # No reply came of the last request, so what was decided for it is undone.
                    self.log = self.log.copy(self._log_lengths[-1])
                self.add(message)
            self._log_lengths.append(len(self.log.entries))
            self.seen.append(items[index])
        self.seen = list(items)  # next time, identical objects compare faster than equal ones
        self.pending_request = begin(self.log)
        return self.pending_request

    def branch(self, length: int) -> Follower:
        """Another follower, which has seen only the first items of this one's."""
        branch = Follower(self.log.copy(self._log_lengths[length]))
        branch.seen, branch._log_lengths = self.seen[:length], self._log_lengths[: length + 1]
        return branch

    def has_reply_after(self, length: int) -> bool:
        later = self.log.entries[self._log_lengths[length] :]
        return any(isinstance(entry, AIMessage) for entry in later)


class Followers:
    """The followers that were used last. They only save work: any can be built again.

    Args:
        capacity: The most that their sizes may add up to.
        same: Whether two items of a history are the same.
    """

    def __init__(self, capacity: int, same: Callable[[Any, Any], bool] = operator.eq) -> None:
        self._capacity, self._same = capacity, same
        self._lock = forks.Lock()
        self._by_key: dict[Hashable, list[Follower]] = defaultdict(list)
        self._kept: OrderedDict[Follower, tuple[Hashable, int]] = OrderedDict()
        self._busy: set[Follower] = set()
        self._size = 0

    @contextmanager
    def borrow(self, key: Hashable, items: Sequence[Any], size: int = 1) -> Iterator[Follower]:
        """A follower that has seen as many of the items as any has, and no others.

        Args:
            key: Equal for histories that may continue each other, and rarely for any others.
        """
        with self._lock:
            follower = self._take(key, items)
            self._keep(follower, key, size)
            self._busy.add(follower)
        try:
            yield follower
        finally:
            with self._lock:
                self._busy.discard(follower)

    def nearest(self, key: Hashable, items: Sequence[Any]) -> tuple[int, Follower | None]:
        """The follower that shares the longest start with the items, and that start's length."""
        found = ((self._shared(f.seen, items), f) for f in self._by_key.get(key, ())[::-1])
        return max(found, key=operator.itemgetter(0), default=(0, None))

    def _take(self, key: Hashable, items: Sequence[Any]) -> Follower:
        shared, nearest = self.nearest(key, items)
        if nearest is None:
            return Follower()
        if nearest in self._busy:
            return nearest.branch(shared)
        if shared == len(nearest.seen):
            return nearest
        if not nearest.has_reply_after(shared):  # only its last request is being edited
            self._drop(nearest)
        return nearest.branch(shared)

    def _shared(self, seen: list[Any], items: Sequence[Any]) -> int:
        seen = seen[:]  # a borrower may be adding to it
        if seen == items[: len(seen)]:
            return len(seen)
        pairs = enumerate(zip(seen, items, strict=False))
        differing = (index for index, (old, new) in pairs if not self._same(old, new))
        return next(differing, min(len(seen), len(items)))

    def _keep(self, follower: Follower, key: Hashable, size: int) -> None:
        if follower in self._kept:
            self._drop(follower)
        self._kept[follower] = key, size
        self._by_key[key].append(follower)
        self._size += size
        while self._size > self._capacity:
            self._drop(next(iter(self._kept)))

    def _drop(self, follower: Follower) -> None:
        key, size = self._kept.pop(follower)
        self._size -= size
        self._by_key[key].remove(follower)
        if not self._by_key[key]:
            del self._by_key[key]
