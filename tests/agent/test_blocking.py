"""Blocking calls, which step through the agent's loop on the caller's own thread."""

import asyncio
import gc
import inspect
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import Raw, Reply, delta, error, sse

from longthread import (
    Agent,
    AIMessage,
    ChatProject,
    HumanMessage,
    Model,
    Thread,
    ToolMessage,
)


def add(a: int, b: int) -> int:
    return a + b


async def negate(a: int) -> int:
    await asyncio.sleep(0.001)
    return -a


def busy_turn(server, agent):
    """A retry, two calls at once, and a note for a digest: all that needs an event loop."""
    server.say(
        "The note.",
        error(429, "slow down", {"retry-after-ms": "1"}),
        Reply(calls=[("add", {"a": 1, "b": 2}), ("negate", {"a": 4})]),
        "Three and minus four.",
    )
    thread = Thread(compression_max_tokens=1_000, compression_prompt=True)
    for number in range(20):
        thread.extend([HumanMessage(f"Question {number} " * 20), AIMessage("An answer. " * 10)])
    chunks = list(agent(tools=[add, negate]).stream(HumanMessage("Work it out.") | thread))

    assert {chunk.content for chunk in chunks if isinstance(chunk, ToolMessage)} == {"3", "-4"}
    assert thread[-1].content == "Three and minus four."
    assert "The note." in thread.branch.active.compressed.content


def test_a_stream_does_all_that_a_run_can(server, agent):
    busy_turn(server, agent)


async def test_it_does_the_same_inside_an_event_loop(server, agent):
    busy_turn(server, agent)
    assert (await agent().ainvoke("And async calls still work?")).content == "ok"


def test_a_model_of_your_own_has_an_event_loop():
    class Slow(Model):
        name = "slow"

        async def prepare(self):
            await asyncio.sleep(0.001)

        async def generate(self, request):
            async with asyncio.timeout(10):
                await asyncio.sleep(0.001)
                yield AIMessage("Here.")

    assert Agent(Slow()).invoke("Hello?").content == "Here."


def test_a_stream_can_be_read_by_one_thread_after_another(server, agent):
    server.say("one two three")
    chunks = agent().stream("Count.")
    with ThreadPoolExecutor(1) as other:
        first = other.submit(next, chunks).result()
    assert first.content + "".join(chunk.content for chunk in chunks) == "one two three"


def test_threads_that_share_an_agent_get_their_own_replies(server, agent):
    server.respond = lambda request: request["messages"][-1]["content"]
    shared, questions = agent(), [f"Question number {n}" for n in range(64)]

    def ask(question):
        return "".join(chunk.content for chunk in shared.stream(question))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, questions)) == questions


def test_ctrl_c_keeps_the_text_that_was_read_and_the_thread_goes_on(server, agent):
    read = threading.Event()

    def body():
        yield sse(delta(content="So far"))
        read.wait(10)
        threading.Event().wait(0.05)  # until the reader is waiting again
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        threading.Event().wait(0.2)

    server.say(Raw(body(), content_type="text/event-stream"), "The rest.")
    session = ChatProject.open("p").open_session("s")
    session.append(HumanMessage("Go."))
    with pytest.raises(KeyboardInterrupt):
        for _ in session.stream(agent()):
            read.set()

    session.append(HumanMessage("Go on."))
    session.invoke(agent())
    stored = ChatProject.open("p").open_session("s").thread
    assert [message.content for message in stored] == ["Go.", "So far", "Go on.", "The rest."]


def test_ctrl_c_at_any_point_of_a_stored_turn_leaves_a_session_that_stores(server, agent):
    def press_at(number):
        def profile(frame, event, _):
            nonlocal number
            if event != "c_call" and frame.f_code.co_filename.endswith(("log.py", "database.py")):
                number -= 1
                if not number:
                    signal.raise_signal(signal.SIGINT)

        return profile

    project, runner = ChatProject.open("p"), agent()
    for number in range(1, 1_000):
        session = project.new_session()
        session.append(HumanMessage("Go."))
        sys.setprofile(press_at(number))
        try:
            session.invoke(runner)
            break
        except KeyboardInterrupt:
            session.append(HumanMessage("Next."))
            assert project.get_session(id=session.id).thread.messages == session.thread.messages
        finally:
            sys.setprofile(None)
    assert 50 < number < 999


def test_a_blocking_call_in_an_async_tool_is_refused_at_once(server, agent):
    async def delegate() -> str:
        return agent().invoke("Help?").content

    server.say(Reply(calls=[("delegate", {})]))
    agent(tools=[delegate]).invoke("Go.")
    assert "await it instead" in server.requests[-1]["messages"][-1]["content"]


def test_a_stream_outlives_the_event_loop_that_it_began_in(server, agent):
    async def begin():
        return next(chunks)

    server.say("one two three")
    chunks = agent().stream("Count.")
    assert "".join(chunk.content for chunk in [asyncio.run(begin()), *chunks]) == "one two three"


def test_a_subclass_may_use_asyncio_and_a_timeout_may_be_endless(server, agent):
    class Hasty(Agent):
        async def ainvoke(self, thread, **options):
            return await asyncio.wait_for(super().ainvoke(thread, **options), 10)

    assert Hasty("m", base_url=server.url).invoke("Hi").content == "ok"
    assert agent(timeout=float("inf")).invoke("Hi").content == "ok"


def test_ctrl_c_at_any_point_of_making_a_view_leaves_the_next_one_right():
    def fresh():
        return Thread([HumanMessage("Hi", id="a"), AIMessage("Hello", id="b"), HumanMessage("Bye")])

    def interrupt_at(number):
        def profile(frame, event, _):
            nonlocal number
            is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR  # which may be closing
            if event == "call" and "context" in frame.f_code.co_filename and not is_generator:
                number -= 1
                if not number:
                    raise KeyboardInterrupt

        return profile

    for number in range(1, 1_000):
        thread = fresh()
        sys.setprofile(interrupt_at(number))
        try:
            thread.messages_for_model()
            break
        except KeyboardInterrupt:
            assert thread.messages_for_model() == fresh().messages
        finally:
            sys.setprofile(None)
    assert 10 < number < 999


def test_a_stream_left_to_the_collector_is_stored_as_far_as_it_was_read(server, agent):
    server.say("one two three")
    session = ChatProject.open("p").open_session("s")
    session.append(HumanMessage("Count."))
    cycle = [session.stream(agent())]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    gc.collect()
    assert ChatProject.open("p").open_session("s").thread[-1].content == "one "


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_connections_of_its_own_and_an_exit_is_quiet(server):
    program = """
import os, sys
from longthread import Agent
agent = Agent("m", base_url=sys.argv[1])
agent.invoke("Before")
if os.fork():
    assert os.wait()[1] == 0
    agent.invoke("Parent")
else:
    agent.invoke("Child")
unfinished = agent.stream("One two three")
next(unfinished)
"""
    handlers = {}  # the server has a thread for each connection

    def respond(request):
        handlers[request["messages"][-1]["content"]] = threading.current_thread()
        return "One two three"

    server.respond = respond
    ended = subprocess.run(
        [sys.executable, "-c", program, server.url], capture_output=True, timeout=60
    )
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert handlers["Child"] is not handlers["Before"]
