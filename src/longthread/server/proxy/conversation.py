"""The view of a history that arrives whole with each request.

The engine is replayed at each point where the history shows that a model answered. The view is
then a function of the request alone, so any worker gives the same one, and the cache below only
saves time.
"""

from __future__ import annotations

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from longthread.context import recall
from longthread.context.budget import Budget
from longthread.context.engine import Engine, Policy, fits
from longthread.context.entries import Entry
from longthread.context.history import History
from longthread.context.view import View
from longthread.messages import AIMessage, Message, ToolMessage, derived_id, formats
from longthread.messages.formats import Format

_CACHED_BYTES, _ENTRY_BYTES, _BYTES_TO_SHARE = 32 * 2**20, 16_384, 32
# Many busy threads would starve the event loop, so only a few long replays run at once.
_LONG_REPLAY_BYTES, _LONG_REPLAYS = 2**16, 2
_LOOK_BACK = 64  # messages, for the end of the request before this one


class Conversation:
    """
    Attributes:
        view: None for as long as the history has always fitted, and is to be sent as it came.
        earlier_key: Where the cache has the request before the newest.
    """

    def __init__(self, format: Format, plain: Budget, with_recall: Budget) -> None:
        self._format, self._plain, self._budget = format, plain, with_recall
        self._entries: list[Entry] = []
        self.length = 0
        self.view: View | None = None
        self.earlier_key = b""

    def extend(self, items: Sequence[Any]) -> None:
        """Take in the messages that a request has beyond those already here."""
        is_current = self.length > 0
        for _, message in formats.read(items, self._format, self.length):
            if isinstance(message, AIMessage) and not is_current:
                self._step()
            self._add(message)
            is_current = False
        self.length += len(items)
        if not is_current:
            self._step()

    def snapshot(self) -> Conversation:
        """A copy for one request's own use. It folds its history only if it needs to."""
        copy = Conversation(self._format, self._plain, self._budget)
        copy._entries, copy.length, copy.view = self._entries[:], self.length, self.view
        return copy

    def answer_recalls(self, reply: AIMessage) -> None:
        """Go on with a reply and the answers to its calls. The client sees neither."""
        seed = str(len(self._entries))
        texts = [recall.answer(self._history, self._budget, c.args) for c in reply.tool_calls]
        self._add(replace(reply, id=derived_id(seed)))
        for call, text in zip(reply.tool_calls, texts, strict=True):
            self._add(ToolMessage(text, call.id, id=derived_id(seed, call.id)))
        self._step()

    @cached_property
    def _history(self) -> History:
        return History(self._entries)

    def _add(self, message: Message) -> None:
        if isinstance(message, AIMessage) and message.signed:
            # Before the first view there was no `recall` among the tools: no prefix of ours fits.
            message = replace(message, prefix=self.view.fingerprint if self.view else 0)
        self._record(message)

    def _step(self) -> None:
        if self.view or not fits(self._history.tally, self._plain):
            self.view = Engine(self._history, Policy(), self._record).view(self._budget)

    def _record(self, entry: Entry) -> None:
        self._history.apply(entry)
        self._entries.append(entry)


class Conversations:
    """The most recently used conversations, by a hash of their caller, settings and messages."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(_LONG_REPLAYS)
        self._kept: OrderedDict[bytes, tuple[Conversation, int]] = OrderedDict()
        self._size = 0

    def view(self, fresh: Conversation, scope: bytes, items: Sequence[bytes]) -> Conversation:
        """A snapshot of the conversation at the end of these messages."""
        keys = _prefix_keys(scope, items)
        key, conversation = self._take(keys, items) or (None, fresh)
        new = items[conversation.length :]
        earlier = conversation.snapshot()
        with self._slots if sum(map(len, new)) > _LONG_REPLAY_BYTES else nullcontext():
            conversation.extend([json.loads(item) for item in new])
        if key and new:
            # The client may yet edit what is new, or ask something on the side. The earlier state
            # shares its messages with the newer one, and is evicted first.
            size = _ENTRY_BYTES + earlier.length * _BYTES_TO_SHARE
            self._keep(key, earlier, size, instead_of=conversation.earlier_key)
            conversation.earlier_key = key
        snapshot = conversation.snapshot()
        self._keep(keys[0], conversation, _ENTRY_BYTES + sum(map(len, items)))
        return snapshot

    def _take(self, keys: list[bytes], items: Sequence[bytes]) -> tuple[bytes, Conversation] | None:
        """The longest known start, if a replay would have stopped there too: before a reply."""
        with self._lock:
            for new, key in enumerate(keys):
                if key in self._kept and (not new or _is_reply(items[-new])):
                    conversation, size = self._kept.pop(key)
                    self._size -= size
                    return key, conversation
        return None

    def _keep(
        self, key: bytes, conversation: Conversation, size: int, instead_of: bytes = b""
    ) -> None:
        with self._lock:
            replaced = sum(self._kept.pop(old, (None, 0))[1] for old in (key, instead_of))
            self._kept[key] = conversation, size
            self._size += size - replaced
            while self._size > _CACHED_BYTES:
                _, (_, evicted) = self._kept.popitem(last=False)
                self._size -= evicted


def _prefix_keys(scope: bytes, items: Sequence[bytes]) -> list[bytes]:
    """A key for all the messages, then for all but the last, and so on."""
    split = max(0, len(items) - _LOOK_BACK)
    digest, keys = hashlib.sha256(b"".join([scope, *items[:split]])), []
    for item in items[split:]:
        digest.update(item)
        keys.append(digest.digest())
    return keys[::-1]


def _is_reply(item: bytes) -> bool:
    data = json.loads(item)
    return isinstance(data, dict) and data.get("role") == "assistant"
