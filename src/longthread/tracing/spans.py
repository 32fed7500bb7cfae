"""Records spans, passes their context between processes, and chooses where they are exported."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, contextmanager
from functools import cache
from typing import Any, Self, TypeVar

from longthread import config
from longthread.encoding import as_text
from longthread.errors import needs_extra

with needs_extra("tracing"):
    from opentelemetry import context, trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

T = TypeVar("T")

_MAX_ATTRIBUTE_CHARS = 16_000  # A tool's result can be megabytes, and spans are queued in memory.
_PHOENIX = "http://localhost:6006/v1/traces"
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_PROPAGATOR = TraceContextTextMapPropagator()


class Span:
    """A span that is used once, in a `with` statement or through `over`.

    Attributes:
        facts: Attributes that are always recorded, so none may hold a user's or model's text.
    """

    def __init__(self, name: str, kind: str, input: object = None) -> None:
        self.facts: dict[str, Any] = {"openinference.span.kind": kind}
        self._shows_content = config.flag("trace_content", default=True)
        self._span = _tracer().start_span(name)
        self._context = trace.set_span_in_context(self._span)
        self._status = trace.Status(trace.StatusCode.OK)
        self._value("input", input)

    def content(self, attributes: Mapping[str, object]) -> None:
        """Record text, unless it is to be left out. All text goes through here."""
        if self._shows_content:
            for key, value in attributes.items():
                if value is not None:
                    self._span.set_attribute(key, _clipped(as_text(value)))

    def output(self, value: object) -> None:
        self._value("output", value)

    def documents(self, found: Iterable[tuple[str | None, object, float | None, object]]) -> None:
        for index, (id, content, score, metadata) in enumerate(found):
            key = f"retrieval.documents.{index}.document"
            self.facts |= {f"{key}.id": id, f"{key}.score": score}
            self.content({f"{key}.content": content, f"{key}.metadata": metadata})

    def fail(self, kind: str, reason: str) -> None:
        description = _clipped(as_text(f"{kind}: {reason}")) if self._shows_content else kind
        self._status = trace.Status(trace.StatusCode.ERROR, description)

    def __enter__(self) -> Self:
        self._token = context.attach(self._context)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        context.detach(self._token)
        self._end(error)

    async def over(self, items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Trace a generator. The span is current while it runs, but not while its consumer does."""
        try:
            async with aclosing(items):
                while True:
                    with _attached(self._context):
                        item = await anext(items)
                    yield item
        except StopAsyncIteration:
            self._end(None)
        except BaseException as error:
            self._end(error)
            raise

    def _value(self, side: str, value: object) -> None:
        if value is not None:
            mime_type = "text/plain" if isinstance(value, str) else "application/json"
            self.content({f"{side}.value": value, f"{side}.mime_type": mime_type})

    def _end(self, error: BaseException | None) -> None:
        if isinstance(error, Exception):
            self.fail(type(error).__name__, str(error))
        elif error:
            self.facts["longthread.cancelled"] = True
            self._status = trace.Status()
        # These are set last, because a span with too many attributes drops its oldest.
        self._span.set_attributes({k: v for k, v in reversed(self.facts.items()) if v is not None})
        self._span.set_status(self._status)
        self._span.end()


def inject() -> dict[str, str]:
    headers: dict[str, str] = {}
    _PROPAGATOR.inject(headers)
    return headers


def extracted(headers: Mapping[str, str]) -> AbstractContextManager[None]:
    return _attached(_PROPAGATOR.extract(dict(headers)))


@contextmanager
def _attached(current: context.Context) -> Iterator[None]:
    token = context.attach(current)
    try:
        yield
    finally:
        context.detach(token)


def _clipped(text: str) -> str:
    return text if len(text) <= _MAX_ATTRIBUTE_CHARS else text[: _MAX_ATTRIBUTE_CHARS - 1] + "…"


def _tracer() -> trace.Tracer:
    """The application's tracer provider is used if it has set one, and otherwise our own."""
    provider = trace.get_tracer_provider()
    unset = isinstance(provider, trace.ProxyTracerProvider)
    return (_own_provider() if unset else provider).get_tracer("longthread")


@cache
def _own_provider() -> TracerProvider:
    """Exports by OTLP. It is not made global: that can be done only once, by the application."""
    project = os.environ.get("PHOENIX_PROJECT_NAME")
    resource = Resource.create({"openinference.project.name": project} if project else {})
    endpoint = None if any(map(os.environ.get, _ENDPOINTS)) else _PHOENIX
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
    return provider
