"""OpenTelemetry spans in the OpenInference conventions.

While tracing is off, these functions do nothing and OpenTelemetry is not imported.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from longthread import config

if TYPE_CHECKING:
    from longthread.tracing.spans import Span

Kind = Literal["AGENT", "CHAIN", "LLM", "RETRIEVER", "TOOL"]

_OFF = nullcontext()


class Document(NamedTuple):
    """One thing that a search found."""

    id: str | None = None
    content: object = None
    score: float | None = None
    metadata: Mapping[str, Any] | None = None


def enabled() -> bool:
    return config.flag("enable_tracing", default=False)


def span(name: str, kind: Kind, input: object = None) -> AbstractContextManager[Span | None]:
    """A span around a `with` block, or None while tracing is off."""
    if not enabled():
        return _OFF
    from longthread.tracing.spans import Span

    return Span(name, kind, input)


def retrieval(name: str, query: str) -> AbstractContextManager[Span | None]:
    """A span around a search. Give what was found to its `documents`."""
    return span(name, "RETRIEVER", query)


def carrier() -> dict[str, str]:
    """The headers with which another process can continue the current trace."""
    if not enabled():
        return {}
    from longthread.tracing.spans import inject

    return inject()


def resumed(headers: Mapping[str, str]) -> AbstractContextManager[None]:
    """Continue, in a `with` block, the trace that the headers name."""
    if "traceparent" not in headers or not enabled():
        return _OFF
    from longthread.tracing.spans import extracted

    return extracted(headers)
