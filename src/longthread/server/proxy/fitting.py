"""Fits one client's request, by following its history."""

from __future__ import annotations

import functools
import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext

from msgspec.structs import replace

from longthread.context import recall
from longthread.context.engine import Policy
from longthread.errors import BadRequestError, ContextOverflowError
from longthread.messages import AIMessage, Message, ToolMessage, Usage, derived_id
from longthread.server.proxy.request import ClientRequest
from longthread.thread.budgeting import NamedModel
from longthread.thread.fitter import Fitter, Fitting
from longthread.thread.follower import Follower, Followers
from longthread.thread.log import Log
from longthread.wire.reply_filter import ReplyFilter

# The total size of the requests that a worker keeps. Each takes many times its size in memory.
_KEPT_BYTES = 32 * 2**20
# What keeping a conversation costs, however short it is.
_BYTES_PER_CONVERSATION = 16_384
# Each caller and model has a fitter of its own, since a window can depend on the caller's plan.
_KEPT_FITTERS = 10_000
# Many busy threads would starve the event loop, so only a few long histories are read at once.
_LONG_HISTORY_BYTES = 2**16
_LONG_HISTORIES_AT_ONCE = 2


class Conversations:
    """What one worker keeps between requests."""

    def __init__(self, budget: int | None) -> None:
        self.policy = Policy(max_tokens=budget, shortens_on_arrival=False)
        self.followers = Followers(_KEPT_BYTES)
        self.slots = threading.Semaphore(_LONG_HISTORIES_AT_ONCE)
        self.fitter = functools.lru_cache(_KEPT_FITTERS)(_new_fitter)


def _new_fitter(caller: bytes, model: str, max_tokens: int | None) -> Fitter:
    return Fitter(NamedModel(model, max_tokens=max_tokens))


class FittedRequest(ExitStack):
    """The bodies to send upstream for one request. Its methods block; close it when done.

    Attributes:
        body: What to send next. It is the client's own for as long as nothing is left out.
    """

    def __init__(self, request: ClientRequest, conversations: Conversations) -> None:
        super().__init__()
        self.request, self._conversations = request, conversations
        self._fitter = conversations.fitter(request.caller, request.model, request.max_tokens)
        self.body = request.body
        self._follower: Follower
        self._fitting: Fitting | None = None

    def new_filter(self) -> ReplyFilter | None:
        """What reads the replies to `body`. None if they can pass unread."""
        kind = self.request.format.reply_filter
        if not (kind and self._fitting):
            return None
        has_recall = self._fitting.offers_recall and self.body is not self.request.body
        return kind(self.request.recall_name if has_recall else None)

    def fit(self) -> None:
        """A body that is plainly small enough is not even read."""
        body, policy = self.request.body, self._conversations.policy
        if b"image" in body or not self._fitter.surely_fits(len(body), policy):
            self._follow()

    def retry(self, error: BadRequestError) -> bool:
        """Set another body, if one may do better."""
        if not self._fitting and isinstance(error, ContextOverflowError):
            self._follow()
        refused = self.body
        while self._fitting and self.body == refused and self._fitting.retry(error):
            self._write(self._fitting)
        return self.body != refused

    def answered(self, reply: AIMessage) -> None:
        self._follower.answered(reply)

    def answer_recalls(self, reply: AIMessage, *, may_call_again: bool) -> None:
        """Go on with a reply and the answers to its calls, on a copy: the client sees neither."""
        assert self._fitting
        self._follower = follower = Follower(self._follower.log.copy())
        seed, history = str(len(follower.log.entries)), follower.log.history
        texts = [recall.answer(history, self._fitting.budget, c.args) for c in reply.tool_calls]
        follower.add(replace(self._fitting.with_prefix(reply), id=derived_id(seed), usage=Usage()))
        for call, text in zip(reply.tool_calls, texts, strict=True):
            follower.add(ToolMessage(text, call.id, id=derived_id(seed, call.id)))
        self._fitting = self._begin(follower.log)
        follower.pending_request = self._fitting
        self._write(self._fitting, may_call=may_call_again)

    def _follow(self) -> None:
        request, conversations = self.request, self._conversations
        if not (items := request.items()):
            return
        key = hashlib.sha256(b"".join([request.settings(), *_opening(items)])).digest()
        size = _BYTES_PER_CONVERSATION + len(request.body)
        self._follower = self.enter_context(conversations.followers.borrow(key, items, size))
        is_long = sum(map(len, items[len(self._follower.seen) :])) > _LONG_HISTORY_BYTES
        with conversations.slots if is_long else nullcontext():
            self._fitting = self._follower.follow(items, self._read, self._begin)
            self._write(self._fitting)

    def _read(self, item: bytes, index: int) -> list[Message]:
        return self.request.read(json.loads(item), index)

    def _begin(self, log: Log) -> Fitting:
        return self._fitter.begin(log, self._conversations.policy, self.request.preamble)

    def _write(self, fitting: Fitting, *, may_call: bool = True) -> None:
        view = fitting.view()
        if fitting.engine.history.omits or view.changes_images:
            self.body = self.request.with_view(view, fitting.offers_recall, may_call=may_call)


def _opening(items: list[bytes]) -> Iterator[bytes]:
    """The messages up to the user's first, which tell one conversation from most others."""
    for item in items:
        yield item
        if b'"user"' in item:
            return
