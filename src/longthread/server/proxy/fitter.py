"""Decides what to send for a request, and what to send instead if the upstream refuses it."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from typing import NamedTuple

from longthread.context.budget import DEFAULT_BUDGET, input_room
from longthread.errors import BadRequestError, BudgetError, ContextOverflowError, ModelError
from longthread.messages import to_json
from longthread.messages.formats import Format
from longthread.server.proxy.conversation import Conversation, Conversations
from longthread.server.proxy.request import ClientRequest
from longthread.tokens import context_window

_BACK_OFF, _BYTES_PER_TOKEN, _MOST_WINDOWS = 0.7, 3, 10_000


class Attempt(NamedTuple):
    """
    Attributes:
        conversation: None if the body is the client's own.
    """

    body: bytes
    request: ClientRequest
    tokens: int
    conversation: Conversation | None


class Fitter:
    """One worker's caches. Its methods block, and may run on several threads at once."""

    def __init__(self, budget: int | None) -> None:
        self._budget = budget
        self._conversations = Conversations()
        self._windows: dict[bytes, int] = {}  # as the upstream has named them in its errors

    def first(self, body: bytes, format: Format, caller: bytes) -> Attempt | None:
        """None for what we cannot read, which is for the upstream to judge."""
        try:
            request = ClientRequest(body, format, caller)
            return self._attempt(request, self._tokens(request))
        except ValueError:
            return None

    def after(self, refused: Attempt, error: ModelError) -> Attempt | None:
        """None if no other body would do better, so that the client is to see the error."""
        request = refused.request
        with suppress(BudgetError, ValueError):
            if isinstance(error, ContextOverflowError):
                return self._smaller(refused, error)
            is_our_idea = refused.conversation and request.recall_name and not request.has_tools
            if is_our_idea and isinstance(error, BadRequestError):
                request.recall_name = None  # the model may take no tools
                return self._attempt(request, refused.tokens)
        return None

    def _smaller(self, refused: Attempt, error: ContextOverflowError) -> Attempt | None:
        request = refused.request
        if error.window and not error.rate_limited:  # a rate limit says nothing about the model
            if len(self._windows) >= _MOST_WINDOWS:
                self._windows.clear()
            self._windows[_window_key(request)] = error.window
        tokens = min(refused.tokens, self._tokens(request))
        while tokens:
            if (attempt := self._attempt(request, tokens)).body != refused.body:
                return attempt
            likely = error.window or len(refused.body) / _BYTES_PER_TOKEN
            tokens = int(min(tokens, likely) * _BACK_OFF)
        return None

    def _tokens(self, request: ClientRequest) -> int:
        window = self._windows.get(_window_key(request))
        if not window and not self._budget:
            window = context_window("", request.model)
        tokens = self._budget or DEFAULT_BUDGET
        return min(tokens, input_room(window, request.max_tokens)) if window else tokens

    def _attempt(self, request: ClientRequest, tokens: int) -> Attempt:
        conversation = request.conversation(self._conversations, tokens)
        body = request.fitted(conversation) if conversation else request.body
        return Attempt(body, request, tokens, conversation)


def _window_key(request: ClientRequest) -> bytes:
    """A window can depend on the caller's plan."""
    return hashlib.sha256(request.caller + to_json(request.model)).digest()
