import asyncio
import dataclasses
import threading
import time

import pytest
from checks import transcript
from servers import Raw, Reply, delta, sse

from longthread import (
    Agent,
    AIMessageChunk,
    HumanMessage,
    LongthreadError,
    MessageError,
    ScriptedModel,
    StepLimitError,
    SystemMessage,
    Thread,
    ThreadConflictError,
    ToolCall,
    ToolMessage,
    Usage,
    tool,
)


def add(a: int, b: int) -> int:
    return a + b


def asked(text="Go."):
    return Thread([HumanMessage(text)])


async def collect(items):
    return [item async for item in items]


@pytest.mark.parametrize(
    "door",
    [
        lambda agent, thread: thread | agent,
        lambda agent, thread: agent | thread,
        lambda agent, thread: agent.invoke(thread),
        lambda agent, thread: asyncio.run(agent.ainvoke(thread)),
        lambda agent, thread: list(agent.stream(thread)),
        lambda agent, thread: list(thread.stream_events(agent)),
        lambda agent, thread: asyncio.run(collect(agent.astream(thread))),
        lambda agent, thread: asyncio.run(collect(thread.astream_events(agent))),
    ],
)
def test_every_door_leaves_the_same_thread(server, agent, door):
    server.say(Reply("Adding.", [("add", {"a": 1, "b": 2})], "Hmm."), "It is 3.")
    thread = asked()

    door(agent(tools=[add]), thread)

    assert [m.content for m in thread] == ["Go.", "Adding.", "3", "It is 3."]
    assert thread[1].reasoning == "Hmm."


def test_events_and_chunks_come_in_order(server, agent):
    server.respond = lambda r: (
        "Yes." if len(r["messages"]) > 1 else Reply("So", [("add", {"a": 1, "b": 1})], "Hm")
    )
    runner = agent(tools=[add])

    events = list(runner.stream_events("Go."))
    chunks = list(runner.stream("Go."))

    assert [e.kind for e in events] == [
        "thinking",
        "assistant",
        "tool_call",
        "tool_result",
        "assistant",
    ]
    assert (events[2].call.args, events[3].text) == ({"a": 1, "b": 1}, "2")
    assert [type(c) for c in chunks] == [AIMessageChunk] * 3 + [ToolMessage, AIMessageChunk]
    assert [c.content for c in chunks] == ["", "So", "", "2", "Yes."]


def test_a_blocking_stream_gives_events_as_they_happen(server, agent):
    seen = threading.Event()

    def body():
        yield sse(delta(content="first"))
        yield sse(delta("stop", content=" second" if seen.wait(5) else " late"))

    server.say(Raw(body(), content_type="text/event-stream"))
    events = agent().stream_events("Go.")
    assert next(events).text == "first"
    seen.set()
    assert [event.text for event in events] == [" second"]


def test_which_system_prompt_is_sent(server, agent):
    thread = SystemMessage("thread's") | asked()
    agent().invoke(thread)
    agent(system_prompt="agent's").invoke(thread)
    agent(system_prompt="agent's").invoke(thread, system_prompt_override="this once")

    firsts = [request["messages"][0]["content"] for request in server.requests]
    assert firsts == ["thread's", "agent's", "this once"]
    assert thread[0].content == "thread's"
    assert server.requests[2]["messages"][1:4] == server.requests[1]["messages"][1:]


def test_an_empty_thread_is_refused(agent):
    with pytest.raises(MessageError, match="empty"):
        agent().invoke(Thread())


def test_parallel_calls_run_at_once_and_are_sent_in_call_order(server, agent):
    barrier = threading.Barrier(12, timeout=5)

    @tool(read_only=True)
    def wait(n: int) -> int:
        barrier.wait()
        time.sleep((12 - n) / 500)
        return n

    server.say(Reply(calls=[("wait", {"n": n}) for n in range(12)]))
    agent(tools=[wait]).invoke("Go.")
    assert [m["content"] for m in server.requests[1]["messages"][2:]] == list(map(str, range(12)))


def test_the_step_limit_carries_the_work_and_the_run_can_go_on():
    model = ScriptedModel([ToolCall("add", {"a": n, "b": 0}) for n in range(3)] + ["Done."])
    agent, thread = Agent(model, tools=[add], max_steps=2), asked()

    with pytest.raises(StepLimitError) as stopped:
        agent.invoke(thread)

    assert stopped.value.messages == thread.messages[1:]
    assert [m.content for m in stopped.value.messages] == ["", "0", "", "1"]
    assert agent.invoke(thread).content == "Done."


class TestApproval:
    def test_each_call_is_approved_or_declined(self, server, agent):
        server.say(Reply(calls=[("add", {"a": n, "b": 1}) for n in range(3)]), "Done.")
        runner, thread = agent(tools=[add], auto_tool_call=False), asked()

        first, second, third = runner.invoke(thread).tool_calls
        assert runner.run_tool_call(second, thread=thread).content == "2"
        runner.decline_tool_call(first, thread=thread, reason="Too risky.")

        assert runner.invoke(thread).tool_calls[2] == third  # still waiting: no request is made
        assert (thread.pending_calls, len(server.requests)) == ([third], 1)
        runner.run_tool_call(ToolCall("add", {"a": 5, "b": 5}, third.id), thread=thread)
        assert runner.invoke(thread).content == "Done."
        results = [m["content"] for m in server.requests[1]["messages"][2:]]
        assert results == [
            "Error: not run: the user declined this call. Too risky.",
            "2",
            '(The user ran it with {"a":5,"b":5}.)\n10',
        ]

    def test_a_call_cannot_run_twice(self):
        agent, thread = (
            Agent(ScriptedModel([ToolCall("add", {"a": 1, "b": 1})]), tools=[add]),
            asked(),
        )
        for event in agent.stream_events(thread, auto_tool_call=False):
            agent.run_tool_call(event, thread=thread)
        with pytest.raises(ThreadConflictError, match="not pending"):
            agent.run_tool_call(event, thread=thread)
        assert agent.run_tool_call(event).content == "2"

    def test_recall_needs_none(self):
        model = ScriptedModel([ToolCall("recall", {"query": "Go"}), "Found."])
        assert Agent(model, tools=[add], auto_tool_call=False).invoke("Go.").content == "Found."
        assert model.requests[1].messages[-1].content.endswith("Go.")


class TestInterruption:
    async def test_cancelling_keeps_finished_results_and_reruns_nothing(self, server, agent):
        starts = []

        @tool(concurrent=True)
        async def work(seconds: float) -> str:
            starts.append(seconds)
            await asyncio.sleep(seconds)
            return "finished"

        server.say(Reply(calls=[("work", {"seconds": 60}), ("work", {"seconds": 0})]))
        runner, thread = agent(tools=[work]), asked()
        task = asyncio.create_task(runner.ainvoke(thread))
        while len(thread) < 3:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

        await runner.ainvoke(thread)

        interrupted, finished = (m["content"] for m in server.requests[1]["messages"][2:])
        assert "Outcome unknown" in interrupted
        assert (finished, starts) == ("finished", [60, 0])

    def test_a_stream_closed_at_a_call_has_not_run_it(self, server, agent):
        server.say(Reply(calls=[("add", {"a": 1, "b": 2})]))
        runner, thread = agent(tools=[add]), asked()
        events = runner.stream_events(thread)
        event = next(events)
        time.sleep(0.02)
        events.close()
        assert thread.pending_calls == [event.call]

        runner.invoke(HumanMessage("Never mind.") | thread.copy())
        runner.invoke(thread)

        assert "No result" in transcript(server.requests[1]["messages"])
        assert server.requests[2]["messages"][-1]["content"] == "3"

    async def test_text_that_was_read_is_kept(self):
        agent, thread = Agent(ScriptedModel(["one two three"])), asked()
        events = agent.astream_events(thread)
        await anext(events)
        await events.aclose()
        assert (thread[-1].content, thread[-1].finish_reason) == ("one", "cancelled")

    async def test_an_abandoned_stream_does_not_disturb_the_next_run(self, server, agent):
        server.say("one two three", "again")
        runner, thread = agent(), asked()
        async for _ in runner.astream_events(thread):
            break
        assert (await runner.ainvoke(thread)).content == "again"

    async def test_of_two_runs_on_one_thread_one_is_told(self, agent):
        runner, thread = agent(), asked()
        outcomes = await asyncio.gather(
            *(runner.ainvoke(thread) for _ in "ab"), return_exceptions=True
        )
        (conflict,) = (outcome for outcome in outcomes if isinstance(outcome, ThreadConflictError))
        assert [m.content for m in conflict.messages] == ["ok"]
        assert len(thread) == 2


def test_a_blocking_tool_can_run_another_agent():
    def delegate(task: str) -> str:
        return Agent(ScriptedModel(["inner"])).invoke(task).content

    model = ScriptedModel([ToolCall("delegate", {"task": "x"}), "outer"])
    Agent(model, tools=[delegate]).invoke("Go.")
    assert model.requests[1].messages[-1].content == "inner"


def test_usage_and_cost_add_up_with_cached_tokens_apart(server, agent):
    usage = {
        "prompt_tokens": 400,
        "completion_tokens": 10,
        "prompt_tokens_details": {"cached_tokens": 300},
    }
    server.respond = lambda request: Reply("ok", usage=usage)
    thread = asked()

    reply = agent("gpt-4.1").invoke(thread)
    agent("gpt-4.1").invoke(HumanMessage("More.") | thread)

    assert reply.usage == Usage(input_tokens=400, output_tokens=10, cached_tokens=300)
    assert reply.cost == pytest.approx((100 * 2 + 300 * 0.5 + 10 * 8) / 1e6)
    assert (thread.usage.cached_tokens, thread.cost) == (600, pytest.approx(2 * reply.cost))
    agent("unlisted").invoke(thread)
    assert thread.cost is None


def test_a_script_that_runs_out_says_so():
    model = ScriptedModel(["only"])
    Agent(model).invoke("a")
    assert model.remaining == 0
    with pytest.raises(LongthreadError, match="request 2"):
        Agent(model).invoke("b")


def test_calls_with_effects_run_one_at_a_time_in_the_model_s_order(server, agent):
    log, both_reading = [], threading.Barrier(2, timeout=5)

    def edit(n: int):
        log.append(f"edit {n} starts")
        time.sleep(0.02 / n)
        log.append(f"edit {n} ends")

    @tool(read_only=True)
    def read():
        both_reading.wait()
        log.append("read")

    edits = [("edit", {"n": n}) for n in (1, 2, 3)]
    server.say(Reply(calls=[*edits[:2], ("read", {}), ("read", {}), edits[2]]))
    agent(tools=[edit, read]).invoke("Go.")
    first, second, third = ([f"edit {n} starts", f"edit {n} ends"] for n in (1, 2, 3))
    assert log == [*first, *second, "read", "read", *third]


def test_the_tools_instructions_join_the_system_text_once(server, agent):
    tools = [
        dataclasses.replace(tool(lambda: None, name=name), instructions="Search first.")
        for name in "ab"
    ]
    agent(tools=tools, system_prompt="Be brief.").invoke("Go.")
    assert server.requests[0]["messages"][:-1] == [
        {"role": "system", "content": "Be brief.\n\nSearch first."}
    ]


def test_no_call_runs_beside_one_with_effects_that_timed_out(server, agent):
    started, release = [], threading.Event()

    def edit(n: int):
        started.append(n)
        release.wait(5)

    server.say(Reply(calls=[("edit", {"n": 1}), ("edit", {"n": 2})]))
    agent(tools=[edit], tool_timeout=0.05).invoke("Go.")
    release.set()
    assert started == [1]
    assert "not run: edit timed out" in server.requests[1]["messages"][-1]["content"]
