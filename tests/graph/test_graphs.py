import asyncio
import threading
from collections import namedtuple
from dataclasses import dataclass

import pytest
from graphs import (
    CASES,
    FAILURES,
    STORY,
    STREAMED,
    adder,
    by_parity,
    dbl,
    echo,
    echoer,
    fail,
    inc,
    story,
    ten,
)
from pydantic import BaseModel

from longthread import (
    Agent,
    BaseCallback,
    ConfigError,
    Graph,
    HumanMessage,
    Node,
    NodeError,
    Parallel,
    ScriptedModel,
    Thread,
    ToolCall,
    chainable,
    loop,
)

DOORS = {
    "invoke": lambda runner, value: runner.invoke(value),
    "ainvoke": lambda runner, value: asyncio.run(runner.ainvoke(value)),
    "stream": lambda runner, value: list(runner.stream(value))[-1].data,
}


@pytest.fixture(params=DOORS)
def run(request):
    return lambda graph, value, **options: DOORS[request.param](graph.compile(**options), value)


@pytest.mark.parametrize("case", CASES)
def test_outputs(run, case, capsys):
    graph, value, expected = CASES[case]
    assert run(graph, value) == expected
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("case", FAILURES)
def test_failures_name_their_node(run, case):
    graph, value, node, message = FAILURES[case]
    with pytest.raises(NodeError) as caught:
        run(graph, value)
    assert (caught.value.node, str(caught.value)) == (node, message)


@pytest.mark.parametrize("error", [KeyError("k"), SystemExit(2), asyncio.CancelledError()])
def test_a_failure_keeps_its_cause(run, error):
    async def broken(_):
        raise error

    with pytest.raises(NodeError, match="broken") as caught:
        run(inc & broken, 1)
    assert caught.value.__cause__ is error


def test_a_failure_cancels_its_siblings(run):
    ended = []

    async def slow(_):
        try:
            await asyncio.Event().wait()
        finally:
            ended.append("cancelled")

    with pytest.raises(NodeError):
        run((slow | chainable(ended.append)) & fail, 1)
    assert ended == ["cancelled"]


def test_async_nodes_of_one_name_all_run_at_once(run):
    barrier = asyncio.Barrier(20)

    async def meet(_):
        return await asyncio.wait_for(barrier.wait(), 10)

    assert sorted(run(Parallel(*[meet] * 20), None)) == list(range(20))


def test_blocking_nodes_all_run_at_once(run):
    barrier = threading.Barrier(20)
    assert sorted(run(Parallel(*[barrier.wait] * 20), 10)) == list(range(20))


def test_max_workers(run):
    active, counts = set(), []

    async def count(_):
        active.add(token := object())
        await asyncio.sleep(0)
        counts.append(len(active))
        active.remove(token)

    run(Parallel(*[count] * 7).set_max_workers(2), None)
    assert (len(counts), max(counts)) == (7, 2)


async def test_a_blocking_node_leaves_the_event_loop_free():
    loop, freed = asyncio.get_running_loop(), threading.Event()

    def wait_for_the_loop(_):
        loop.call_soon_threadsafe(freed.set)
        return freed.wait(10)

    assert await chainable(wait_for_the_loop).compile().ainvoke(None)


async def test_invoke_keeps_to_its_thread_and_works_inside_an_event_loop():
    assert (dbl | (lambda _: threading.get_ident())).compile().invoke(1) == threading.get_ident()


async def test_closing_a_stream_cancels_the_run():
    seen = []
    events = loop(dbl, seen.append, lambda _: 1, max_iter=10**9).compile().astream(1)
    while not seen:
        await anext(events)
    await events.aclose()
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_a_graph_runs_once_without_being_compiled():
    assert (inc | dbl).invoke(5) == 12


def test_graphs_are_immutable():
    chain, both, either = inc | dbl, inc & dbl, inc / dbl
    chain | inc, both & inc, both.set_max_workers(1), either.bind_router(str)
    assert (repr(chain), repr(both)) == ("inc -> dbl", "Parallel(inc, dbl)")
    assert (both.num_workers, either.router) == (None, None)
    with pytest.raises(AttributeError):
        chain.parts = ()


def test_a_long_chain_does_not_nest():
    graph = inc
    for _ in range(1_200):
        graph |= inc
    assert graph.compile().invoke(0) == 1_201


def test_printing():
    graph = inc | by_parity | loop(inc & dbl, ten) | (inc | dbl).as_graph("both")
    assert str(graph) == (
        "inc -> ConditionalBranch(inc, dbl) -> Recursive(Parallel(inc, dbl), Until) -> both"
    )


def test_mermaid():
    odd = chainable(len, node_name='"]<b>\n')
    assert loop((inc & dbl) | (odd / inc), max_iter=2).to_mermaid().split("\n    ") == [
        "flowchart TD",
        *['n0(["input"])', 'n1{{"at most 2 rounds"}}', 'n2["inc"]', 'n3["dbl"]', 'n4{"route"}'],
        *['n5["#34;#93;#60;b#62;#10;"]', 'n6["inc"]', 'n7(["output"])'],
        *["n0 --> n1", "n1 --> n2", "n1 --> n3", "n2 --> n4", "n3 --> n4", "n4 --> n5"],
        *["n4 --> n6", "n5 -.-> n1", "n6 -.-> n1", "n5 --> n7", "n6 --> n7"],
    ]


def test_a_decorated_function_is_still_a_function():
    assert (inc(1), asyncio.run(dbl(2)), inc.__doc__) == (2, 4, "Add one.")
    model = ScriptedModel([[ToolCall("inc", {"number": 1}), ToolCall("dbl", {"number": 2})], "."])
    Agent(model, tools=[inc, dbl]).invoke("Go")
    assert [message.content for message in model.requests[-1].messages[-2:]] == ["2", "4"]


def test_classes_keep_their_nature():
    @chainable(node_name="scaler")
    @dataclass(frozen=True, slots=True)
    class Scale:
        factor: int

        def run(self, number):
            return number * self.factor

    class Negate(Node):
        def run(self, number):
            return -number

    graph = Scale(3) | Negate() | chainable(ten, node_name="limit")
    assert (repr(graph), graph.compile().invoke(2)) == ("scaler -> Negate -> limit", -6)
    assert Scale(3) == Scale(3)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: inc | type(ten), "needs an instance"),
        (lambda: chainable(dict), "needs a run"),
        (lambda: Node().compile(), "needs a run"),
        (lambda: chainable("name"), "not str"),
        (lambda: chainable(kind="robot"), "kind must be"),
        (lambda: chainable(name="x"), "no option 'name'"),
        (lambda: inc / inc, "two branches"),
        (lambda: loop(inc, max_iter=0), "max_iter"),
        (lambda: loop(inc, dbl, 3), "not int"),
        (lambda: (inc & dbl).set_max_workers(0), "workers"),
        (lambda: Graph(), "at least one"),
        (lambda: inc.compile(callbacks=[print]), "BaseCallback"),
        (lambda: inc.compile(single_deployment=True), "use_ray"),
        (lambda: [graph := inc] and [graph := loop(graph) for _ in range(65)], "64 deep"),
    ],
)
def test_mistakes(mistake, cause):
    with pytest.raises(ConfigError, match=cause):
        mistake()


def test_callbacks(run):
    heard, ids = [], set()

    class Recorder(BaseCallback):
        def node_start(self, inputs, node_name, run_id):
            heard.append((node_name, inputs))
            ids.add(run_id)

        async def node_error(self, error, node_name, run_id):
            await asyncio.sleep(0)
            heard.append((node_name, type(error)))

        def flow_error(self, error, run_id):
            heard.append(error.node)

        def flow_end(self, outputs, run_id):
            heard.append(outputs)

    run(inc, 0, callbacks=[Recorder()])
    with pytest.raises(NodeError):
        run(inc | fail, 1, callbacks=[Recorder()])
    assert heard == [("inc", 0), 1, ("inc", 1), ("fail", 2), ("fail", ValueError), "fail"]
    assert len(ids) == 2


def test_verbose_prints_no_control_codes(capsys):
    chainable(str.upper, node_name="a\x1b").compile(verbose=True).invoke("b\x07")
    assert capsys.readouterr().out == "a\\x1b <- 'b\\x07'\na\\x1b -> 'B\\x07'\n"


def test_a_stream_includes_the_agents_events():
    events = list(STREAMED.compile().stream("Add", run_id="mine"))
    assert story(events) == STORY
    assert {event.run_id for event in events} == {"mine"}


def test_a_stream_hears_an_agent_inside_a_function_but_not_inside_its_tool():
    def ask(text: str) -> str:
        """Ask another agent."""
        return echoer.invoke(text).content

    outer = Agent(ScriptedModel([ToolCall("ask", {"text": "Hi"}), "Done"]), tools=[ask])
    events = chainable(lambda text: outer.invoke(text)).compile().stream("Go")
    said = [e.data.text for e in events if e.kind == "agent" and e.data.kind == "assistant"]
    assert said == ["Done"]


async def test_runs_never_share_a_thread():
    runner, thread = (echoer & echoer).compile(), HumanMessage("Hi") | Thread()
    outputs = await asyncio.gather(*map(runner.ainvoke, ["a", "b", thread, thread]))
    assert outputs == [[f"1: {text}"] * 2 for text in ("a", "b", "Hi", "Hi")]
    assert len(thread) == 1


def test_an_agent_reads_other_values_as_json():
    class Order(BaseModel):
        item: str

    value = {"order": Order(item="tea"), "at": namedtuple("Point", "x y")(1, 2)}
    assert echoer.compile().invoke(value) == '1: {"order":{"item":"tea"},"at":[1,2]}'


def test_an_agent_still_runs_threads():
    thread = HumanMessage("Hi") | Thread()
    assert (Agent(ScriptedModel(echo)) | thread).content == thread[-1].content == "1: Hi"


def test_a_call_that_needs_approval_is_not_dropped_in_silence():
    careful = Agent(adder.model, tools=adder.tools, auto_tool_call=False)
    with pytest.raises(NodeError, match="approve"):
        careful.compile().invoke("Add")
