"""What people try out of habit from other libraries: it works, or the error says what does."""

import pytest

from longthread import (
    Agent,
    ChatSession,
    ContextManager,
    HumanMessage,
    LongthreadError,
    MessageError,
    Parser,
    ScriptedModel,
    Thread,
    to_dicts,
)

CALL = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
DICTS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Add."},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "42", "tool_call_id": "c1"},
]


def test_dicts_go_in_and_come_out(server, agent):
    assert to_dicts(Thread(DICTS)) == DICTS
    agent().invoke(DICTS)
    assert server.requests[0]["messages"] == DICTS


def test_an_agent_runs_a_session(agent):
    session = ChatSession.incognito()
    session.append(HumanMessage("Hi"))
    assert agent().invoke(session) is session.thread[-1]


def scripted():
    return Agent(ScriptedModel([]))


@pytest.mark.parametrize(
    ("attempt", "advice"),
    [
        (lambda: scripted().invoke({"messages": DICTS}), "list of messages, not a dict"),
        (lambda: scripted().invoke(["Hi"]), "message 0: .* with a role, not str"),
        (lambda: scripted().invoke("Hi", stream=True), "use stream_events"),
        (lambda: scripted().invoke("Hi", temperature=0), "'temperature': it takes tools"),
        (lambda: Agent("ollama/m", instructions="Be brief."), "use system_prompt"),
        (lambda: Agent("ollama/m", top_p=0.5), "extra_body"),
        (lambda: Parser("ollama/m", schema={"type": "object"}), "must be a type"),
        (lambda: setattr(Thread(), "compression_max_token", 9), "mean compression_max_tokens"),
        (lambda: ChatSession.incognito().invoke("Hi"), "runs an Agent, not a str"),
    ],
)
def test_a_wrong_call_is_pointed_to_the_right_one(attempt, advice):
    with pytest.raises(LongthreadError, match=advice):
        attempt()


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ({"role": "tool", "content": "42"}, "message 3: tool_call_id is missing"),
        ({"role": "user", "text": "Why?"}, "message 3: content is missing"),
    ],
)
@pytest.mark.parametrize("held", [0, 3])
def test_a_message_that_the_model_would_miss_is_refused(message, fault, held):
    manager = ContextManager()
    manager.add_messages(DICTS[:held])
    with pytest.raises(MessageError, match=fault):
        manager.add_messages([*DICTS[held:3], message])
    assert manager.messages == DICTS[:held]
