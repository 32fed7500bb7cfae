"""Everything Longthread raises or warns about."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from longthread.messages import Message


class LongthreadError(Exception):
    """The root of all Longthread errors.

    Attributes:
        messages: What the run had produced when it ended; empty for an error outside a run.
    """

    messages: Sequence[Message] = ()


class ConfigError(LongthreadError, ValueError):
    """A setting is missing or wrong."""


class MessageError(LongthreadError, ValueError):
    """A message is malformed, or the conversation cannot be sent as it stands."""


class BudgetError(LongthreadError, OverflowError):
    """What must stay verbatim is larger than the budget."""


class ThreadConflictError(LongthreadError):
    """The thread changed, or is in use, while a run depended on it."""


class StorageError(LongthreadError):
    """The database could not be read or written. What failed is in neither it nor the thread."""


class NotFoundError(StorageError, LookupError):
    """No project or session has that name or id."""


class NameTakenError(StorageError):
    """Another project or session has that name."""


class StepLimitError(LongthreadError):
    """A run reached `max_steps`. Running the same thread again carries on."""


class ParseError(LongthreadError):
    """No answer matched the schema.

    Attributes:
        raw: The model's last answer.
    """

    def __init__(self, message: str, raw: str = "") -> None:
        super().__init__(message)
        self.raw = raw


class ModelError(LongthreadError):
    """A model call failed.

    Attributes:
        status: The HTTP status, if there was one.
        code: The provider's own error code, if it gave one.
        retryable: Whether the same request may succeed later.
        retry_after: The seconds that the provider asked to wait.
    """

    status: int | None = None
    code: str | None = None
    retryable: bool = False
    retry_after: float | None = None


class AuthenticationError(ModelError):
    """The provider refused the key."""


class QuotaError(ModelError):
    """The account has no credit left."""


class BadRequestError(ModelError):
    """The provider rejected the request: an unknown model or setting, say."""


class ContextOverflowError(BadRequestError):
    """The request was too large for the model.

    Attributes:
        window: The limit in tokens, if the provider named it.
        rate_limited: The limit is the account's tokens a minute, and not the model's window.
    """

    window: int | None = None
    rate_limited: bool = False


class RateLimitError(ModelError):
    """Too many requests or tokens for now."""

    retryable = True


class ServerError(ModelError):
    """The provider failed or is overloaded."""

    retryable = True


class ModelConnectionError(ModelError):
    """The server could not be reached, or its reply broke off."""

    retryable = True


class ModelTimeoutError(ModelConnectionError):
    """The server sent nothing for too long."""


class MCPError(LongthreadError):
    """An MCP server could not be reached, or a request to it failed."""


class NodeError(LongthreadError):
    """A node of a graph failed. What it raised is this error's `__cause__`.

    Attributes:
        node: Its name.
    """

    def __init__(self, message: str, node: str = "") -> None:
        super().__init__(message)
        self.node = node


class ContextWarning(UserWarning):
    """The model saw or wrote less than you might expect, or the budget was lowered."""


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"{error.name} is not installed: run pip install 'longthread[{name}]'"
        ) from None
