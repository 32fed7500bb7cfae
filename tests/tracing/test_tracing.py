"""Each test is a program of its own, because a process has only one tracer provider."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PRELUDE = """
import sys
from graphs import *
from longthread import AIMessage, NodeError, Parallel, Thread, Usage
"""


def execute(program, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "PHOENIX_"))}
    environment = (
        inherited
        | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1] / "support"), *sys.path])}
        | variables
    )
    command = [sys.executable, "-W", "error", "-c", PRELUDE + program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=90)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def traced():
    """Runs a program with tracing on, and gives the spans that reached a collector."""
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in batch.scope_spans for span in scope.spans)
            self.send_response_only(200)
            self.end_headers()

    def run(program, **variables):
        url = f"http://127.0.0.1:{server.server_port}"
        execute(
            program, LONGTHREAD_ENABLE_TRACING="true", OTEL_EXPORTER_OTLP_ENDPOINT=url, **variables
        )
        return sorted(spans, key=lambda span: span.start_time_unix_nano)

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.shutdown()


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def tree(spans, parent=b""):
    return [
        (f"{attributes(span)['openinference.span.kind']} {span.name}", *tree(spans, span.span_id))
        for span in spans
        if span.parent_span_id == parent
    ]


TURN = ("AGENT turn", ("LLM scripted",), ("TOOL add",), ("LLM scripted",))


@pytest.mark.parametrize("call", ["runner.invoke('Hi')", "list(runner.stream('Hi'))"])
def test_one_trace_across_threads(traced, call):
    spans = traced(f"""
def ask(text):
    return adder.invoke(text).content
runner = (adder | Parallel(ask)).compile()
{call}""")
    assert tree(spans) == [("CHAIN flow", ("AGENT adder", TURN), ("CHAIN ask", TURN))]
    assert len({span.trace_id for span in spans}) == 1
    tool = attributes(next(span for span in spans if span.name == "add"))
    assert (tool["input.value"], tool["output.value"]) == ('{"a":1,"b":2}', "3")


def test_a_streams_reader_is_not_inside_its_spans(traced):
    spans = traced("""
async def main():
    async for event in adder.astream_events("Hi"):
        if event.kind == "assistant" and event.text == "It":
            inc.compile().invoke(1)
asyncio.run(main())""")
    assert tree(spans) == [TURN, ("CHAIN flow", ("CHAIN inc",))]


def test_a_model_call_has_its_bill_but_not_its_key(traced, server):
    _, real, _, scripted = traced(f"""
Agent("gpt-4.1", base_url={server.url!r}, api_key="sk-hidden").invoke("Hi")
reply = AIMessage("Yes", usage=Usage(100, 5, cached_tokens=80), billed=0.25)
Agent(ScriptedModel([reply])).invoke("Hi")""")
    assert "sk-hidden" not in str(real)
    assert attributes(real)["llm.model_name"] == "gpt-4.1"
    assert attributes(scripted).items() >= {
        ("llm.token_count.prompt", 100),
        ("llm.token_count.prompt_details.cache_read", 80),
        ("llm.token_count.completion", 5),
        ("llm.cost.total", 0.25),
        ("llm.input_messages.0.message.content", "Hi"),
        ("llm.output_messages.0.message.content", "Yes"),
    }


def test_compaction(traced):
    spans = traced("""
messages = [kind(f"Line {n}. " * 40) for n in range(30) for kind in (AIMessage, HumanMessage)]
echoer.invoke(Thread(messages, compression_max_tokens=2_000))""")
    assert tree(spans) == [("AGENT turn", ("CHAIN compaction",), ("LLM scripted",))]
    sizes = attributes(spans[1])
    assert sizes["longthread.tokens_before"] > 2_000 > sizes["longthread.tokens_after"]


SECRETS = """
@chainable(kind="retriever", metadata={"index": "faq"})
def search(query):
    return [{"id": 7, "content": "secret \\ud800", "score": 0.5}] * 2
try:
    (search | (adder & forever & (echoer | fail))).compile().invoke("secret")
except NodeError:
    pass
"""


def test_retrieval_failure_and_cancellation(traced):
    spans = {span.name: span for span in traced(SECRETS)}
    assert attributes(spans["search"]).items() >= {
        ("retrieval.documents.1.document.id", "7"),
        ("retrieval.documents.1.document.content", "secret \ufffd"),
        ("retrieval.documents.1.document.score", 0.5),
        ("metadata", '{"index":"faq"}'),
    }
    assert "ValueError" in spans["fail"].status.message
    assert attributes(spans["forever"])["longthread.cancelled"]


def test_a_search_of_the_librarys_own(traced):
    (span,) = traced("""
from longthread import tracing
with tracing.retrieval("memory", "tea") as span:
    span.documents([tracing.Document("m1", "Ada likes tea", 0.9)])""")
    assert tree([span]) == [("RETRIEVER memory",)]
    assert attributes(span)["retrieval.documents.0.document.content"] == "Ada likes tea"


def test_content_can_be_left_out(traced):
    spans = traced(SECRETS, LONGTHREAD_TRACE_CONTENT="false")
    assert {"search", "add", "scripted", "fail"} <= {span.name for span in spans}
    assert "secret" not in str(spans)


def test_an_applications_provider_is_used(traced):
    assert not traced("""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
with trace.get_tracer("app").start_as_current_span("request"):
    inc.compile().invoke(1)
node, flow, request = exporter.get_finished_spans()
assert flow.parent == request.context""")


def test_off_it_imports_nothing():
    program = "(adder & echoer).compile().invoke('Hi')\nprint(*sys.modules)"
    loaded = {name.partition(".")[0] for name in execute(program).split()}
    assert "longthread" in loaded
    assert not loaded & {"opentelemetry", "ray"}
