"""Where spans go: to the application's provider, or else by OTLP to a collector."""

from __future__ import annotations

import os
from functools import cache

from longthread.errors import needs_extra

with needs_extra("tracing"):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

_PHOENIX = "http://localhost:6006/v1/traces"
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def tracer() -> trace.Tracer:
    provider = trace.get_tracer_provider()
    unset = isinstance(provider, trace.ProxyTracerProvider)
    return (_own_provider() if unset else provider).get_tracer("longthread")


@cache
def _own_provider() -> TracerProvider:
    """It is not made the global one, which can be set only once and is the application's to set."""
    project = os.environ.get("PHOENIX_PROJECT_NAME")
    resource = Resource.create({"openinference.project.name": project} if project else {})
    endpoint = None if any(map(os.environ.get, _ENDPOINTS)) else _PHOENIX
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
    return provider
