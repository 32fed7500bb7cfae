import asyncio
import json
import os
import threading

import httpx2
import pytest
from graphs import CASES, FAILURES, STORY, STREAMED, adder, echoer, inc, story

from longthread import Agent, ConditionalBranch, ConfigError, NodeError, chainable

# Ray's own warnings are not ours to mend.
pytestmark = pytest.mark.filterwarnings("ignore")

URL = "http://127.0.0.1:8000/"


async def hang(folder):
    try:
        (folder / "started").touch()
        await asyncio.Event().wait()
    finally:
        (folder / "cancelled").touch()


def suite():
    """All the graphs as one, so that they share their deployments. It takes [name, input]."""
    pid = chainable(lambda _: os.getpid(), node_name="runner")
    graphs = {name: case[0] for name, case in (CASES | FAILURES).items()}
    graphs |= {"streamed": STREAMED, "pids": pid & chainable(pid), "hang": hang}
    unpack = chainable(lambda request: request[1], node_name="unpack")
    branches = [(unpack | graph).as_graph(name) for name, graph in graphs.items()]
    return ConditionalBranch(*branches, router=lambda request: request[0])


@pytest.fixture(scope="class", params=["apart", "single"])
def app(request, cluster):
    yield cluster.run(suite().compile(use_ray=True, single_deployment=request.param == "single"))
    cluster.delete("default")


class TestTheSuite:
    @pytest.mark.parametrize("case", CASES)
    async def test_outputs(self, app, case):
        _, value, expected = CASES[case]
        assert await app.ainvoke.remote([case, value]) == expected
        events = [e async for e in app.options(stream=True).astream.remote([case, value])]
        assert events[-1].data == expected

    @pytest.mark.parametrize("case", FAILURES)
    def test_failures(self, app, case):
        _, value, node, message = FAILURES[case]
        with pytest.raises(NodeError) as caught:
            app.invoke.remote([case, value]).result()
        assert caught.value.node == node
        reply = httpx2.post(URL, json=[case, value])
        assert (reply.status_code, reply.json()) == (500, {"error": message, "node": node})
        last = frames([case, value])[-1]
        assert (last["kind"], last["data"]) == ("flow_error", message)

    def test_where_nodes_run(self, app, request):
        apart = request.node.callspec.params["app"] == "apart"
        assert len(set(app.invoke.remote(["pids", None]).result())) == 1 + apart

    def test_streams(self, app):
        events = list(app.options(stream=True).stream.remote(["streamed", "Add"]))
        assert story(events[:1] + events[5:]) == STORY  # without the router and `unpack`
        sent = frames(["streamed", "Add"])
        assert [frame["kind"] for frame in sent] == [event.kind for event in events]
        assert sent[-3]["data"] == {"kind": "assistant", "text": " 3"}

    def test_cancelling_reaches_the_node(self, app, tmp_path, eventually):
        response = app.invoke.remote(["hang", tmp_path])
        eventually((tmp_path / "started").exists)
        response.cancel()
        eventually((tmp_path / "cancelled").exists)

    def test_http(self, app):
        assert httpx2.post(URL, json=["parser", "Add"]).json() == {"total": 3}
        assert "no route 'H'" in httpx2.post(URL, content="Hi").json()["error"]
        as_json = {"content-type": "application/json"}
        refusals = [
            httpx2.get(URL),
            httpx2.post(URL, content="{", headers=as_json),
            httpx2.post(URL, content="[" * 100_000, headers=as_json),
            httpx2.post(URL, content=b"\xff"),
            httpx2.post(URL, content="Hi", headers={"sec-fetch-site": "cross-site"}),
            httpx2.post(URL, content=bytes(17 << 20)),
        ]
        assert [reply.status_code for reply in refusals] == [405, 400, 400, 400, 403, 413]


def frames(value):
    text = httpx2.post(URL, json=value, headers={"accept": "text/event-stream"}).text
    return [json.loads(frame.removeprefix("data: ")) for frame in text.split("\n\n")[:-1]]


def test_mistakes_are_found_when_compiling():
    lock = threading.Lock()
    with pytest.raises(ConfigError, match="locked cannot be sent"):
        chainable(lambda _: lock.locked(), node_name="locked").compile(use_ray=True)
    with pytest.raises(ConfigError, match=r"options of inc.*replicas"):
        chainable(inc, ray_options={"replicas": 2}).compile(use_ray=True)


def test_an_ambient_key_is_not_sent_to_the_cluster(monkeypatch):
    from longthread.graph.ray.pickling import pack

    monkeypatch.setenv("OPENAI_API_KEY", "sk-stays-here")
    agent = Agent("openai/gpt-4.1")
    packed = pack(chainable(lambda text: agent.invoke(text)), "node")
    assert b"gpt-4.1" in packed
    assert b"sk-stays-here" not in packed


def test_phoenix_gets_one_trace_from_all_replicas(cluster, phoenix, eventually, monkeypatch):
    def tree(parent):
        children = (span for span in spans if span["parent_id"] == parent)
        return [
            (f"{span['span_kind']} {span['name']}", *tree(span["context"]["span_id"]))
            for span in sorted(children, key=lambda span: span["start_time"])
        ]

    monkeypatch.setenv("LONGTHREAD_ENABLE_TRACING", "true")
    monkeypatch.setenv("PHOENIX_PROJECT_NAME", "graphs")
    app = cluster.run((adder | echoer).compile(use_ray=True))
    assert app.invoke.remote("Add").result() == "1: It is 3"
    spans = eventually(lambda: len(found := phoenix("graphs")) >= 9 and found)
    cluster.delete("default")
    model = ("LLM scripted",)
    assert tree(None) == [
        (
            "CHAIN flow",
            ("AGENT adder", ("AGENT turn", model, ("TOOL add",), model)),
            ("AGENT echoer", ("AGENT turn", model)),
        )
    ]
    assert len({span["context"]["trace_id"] for span in spans}) == 1
