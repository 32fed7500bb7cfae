"""Properties that hold for any history, any budget and any point of cancellation."""

import itertools
import json
import random
import re
import warnings

import pytest
from checks import count, fault_in, transcript
from hypothesis import given, settings
from hypothesis import strategies as st
from servers import Reply

from longthread import (
    AIMessage,
    BudgetError,
    ContextWarning,
    HumanMessage,
    SystemMessage,
    Thread,
    ToolCall,
    ToolMessage,
)

ID = re.compile(r"\b[a-z]{2}\d{6}\b")
IMAGE = {
    "type": "image_url",
    "image_url": {"url": "https://example.invalid/a.png", "detail": "low"},
}


def long_text(kind, size, seed):
    rng = random.Random(seed)
    if kind == "json":
        return json.dumps([{"n": i, "key": f"K_{rng.random()}"} for i in range(size)])
    if kind == "cjk":
        return "".join(chr(rng.randrange(0x4E00, 0x9FFF)) for _ in range(size * 4))
    return "\n".join(f"line {i}: VALUE_{rng.randrange(10**6)} ```" for i in range(size))


text = st.one_of(
    st.sampled_from(["", " \n", "ok", "<|endoftext|>", "a\ud83d b", "\x00\x1b[31m", "Error: no"]),
    st.text(st.characters(exclude_categories=["Nd"]), max_size=40),
    st.builds(
        long_text,
        st.sampled_from(["json", "cjk", "lines"]),
        st.sampled_from([5, 40, 300, 4_000]),
        st.integers(0, 9),
    ),
)
content = st.one_of(text, text, st.none(), st.builds(lambda t: [t, IMAGE], text))
call_id = st.sampled_from(["", "a", "b", "c", "x" * 70, "é\ud800"])
call = st.one_of(
    st.builds(lambda t, id: ToolCall("echo", {"text": t}, id), text, call_id),
    st.builds(lambda raw, id: ToolCall.parse("echo", raw, id), text, call_id),
)


@st.composite
def step(draw):
    calls = draw(st.lists(call, min_size=1, max_size=4))
    results = [ToolMessage(draw(content), c.id) for c in draw(st.permutations(calls))]
    return [AIMessage(draw(content), tool_calls=calls), *results[draw(st.integers(0, 1)) :]]


rarely = st.sampled_from([False] * 9 + [True])
message = st.one_of(
    st.builds(HumanMessage, content, pinned=rarely),
    st.builds(AIMessage, content),
    st.builds(ToolMessage, content, call_id),
)
histories = st.lists(st.one_of(step(), message.map(lambda m: [m])), min_size=1, max_size=10).map(
    lambda groups: [message for group in groups for message in group]
)


def echo(text: str = "") -> str:
    return text * 3


@settings(max_examples=150)
@given(
    history=histories,
    system=st.sampled_from(["Be brief.", "Be brief. " * 150]),
    budget=st.sampled_from([60, 300, 500, 900, 2_000, 8_000]),
    outputs=st.lists(text, max_size=3),
    events_read=st.integers(0, 8),
)
def test_every_request_is_valid_and_fits(
    server, agent, history, system, budget, outputs, events_read
):
    server.requests.clear()
    server.script.clear()
    server.window = budget
    server.say(*(Reply("Next step.", [("echo", {"text": t}), ("echo", {})]) for t in outputs))
    thread = Thread([SystemMessage(system), *history], compression_max_tokens=budget)
    runner = agent(tools=[echo])
    try:
        with warnings.catch_warnings(action="ignore", category=ContextWarning):
            events = runner.stream_events(thread)
            list(itertools.islice(events, events_read))
            events.close()
            thread.append(HumanMessage("Go on."))
            assert runner.invoke(thread).content == "ok"
    except BudgetError:
        pinned = sum(thread[1:][i : i + 1].token_count() for i, m in enumerate(history) if m.pinned)
        assert thread[:1].token_count() + pinned + 350 > budget
    assert server.refusals == []
    assert list(thread)[1 : 1 + len(history)] == history
    for request in server.requests:
        assert request["messages"][0]["content"] == system
        for id in ID.findall(transcript(request["messages"])):
            assert thread.recall(id).startswith(f"[{id}")


@settings(max_examples=60)
@given(history=histories, budget=st.sampled_from([500, 2_000]), data=st.data())
def test_a_copy_has_the_same_view_whatever_was_done(history, budget, data):
    thread = Thread(compression_max_tokens=budget)
    with warnings.catch_warnings(action="ignore", category=ContextWarning):
        for message in history:
            if not message.pinned:
                thread.append(message)
            match data.draw(st.integers(0, 9)):
                case 0 if thread:
                    thread.pop(data.draw(st.integers(0, len(thread) - 1)))
                case 1 if thread:
                    thread.branch.fork(at=data.draw(st.integers(0, len(thread) - 1)))
                case 2:
                    thread.branch.switch_to(data.draw(st.sampled_from(list(thread.branch.nodes))))
            read, view = thread.view(), thread.fit()
            assert read == view
            assert view.tokens <= budget
            assert thread.copy().messages_for_model() == view.messages


def test_a_thousand_steps_in_eight_thousand_tokens(server, agent):
    def read(path: str) -> str:
        return long_text("lines", 5 + len(path) * 7 % 40, path)

    def respond(request):
        step = len(server.requests)
        return (
            Reply(f"Step {step}.", [("read", {"path": f"src/m{step}.py"})])
            if step <= 1000
            else "Done."
        )

    server.respond, server.window = respond, 8_000
    thread = Thread(
        [SystemMessage("Be careful."), HumanMessage("Read it all.")], compression_max_tokens=8_000
    )

    assert agent(tools=[read]).invoke(thread).content == "Done."

    assert server.refusals == []
    assert len(thread) == 2 + 2 * 1000 + 1
    views = [request["messages"] for request in server.requests]
    assert all(
        [m["content"] for m in view[:2]] == ["Be careful.", "Read it all."] for view in views
    )
    rewrites = sum(new[: len(old)] != old for old, new in itertools.pairwise(views))
    assert rewrites == len(thread.branch.history()) - 1 < 200
    assert len({json.dumps(request["tools"]) for request in server.requests}) == 1
    assert thread[3].content in thread.recall(thread[3].id)


@pytest.mark.parametrize("calls", [20, 400])
def test_one_turn_with_very_many_calls_fits(server, agent, calls):
    server.say(Reply(calls=[("echo", {"text": f"word{n} " * 200}) for n in range(calls)]))
    thread = Thread([HumanMessage("Go.")], compression_max_tokens=1_000)

    agent(tools=[echo]).invoke(thread)

    request = server.requests[-1]
    assert fault_in(request["messages"]) is None
    assert count(request["messages"], request["tools"]) <= 1_000
    assert len(thread) == calls + 3
