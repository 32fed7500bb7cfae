"""The pipeline, and its end detector."""

import asyncio
import threading
from pathlib import Path

import pytest
from checks import transcript
from langchain_core.runnables import RunnableLambda
from servers import Reply

from longthread import (
    Agent,
    ConfigError,
    ContextWarning,
    EndDetector,
    Memory,
    MessageError,
    Pipeline,
    ScriptedModel,
    ServerError,
    ToolCall,
    build_pipeline,
    init_config,
)

FACT, QUESTION = "My parrot is called Zebulon", "What is my parrot called?"


def at(session_id="s", **more):
    return {"configurable": {"session_id": session_id, **more}}


def echo():
    return Agent(ScriptedModel(lambda request: "|".join(m.content for m in request.messages)))


def words_only(user):
    return Memory(user=user, embeddings=False)


def judge(*verdicts):
    return ScriptedModel([ToolCall("Verdict", {"end": end}) for end in verdicts])


def said(pipeline, config=None):
    return [message.content for message in pipeline.session(config or at()).thread]


def test_from_a_file_to_a_streamed_reply(server, monkeypatch):
    server.apis = {"chat"}
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.delenv("LONGTHREAD_DB")
    Path("config.toml").write_text(
        'folder_path = "./.cache"\nchat_model = "openai/gpt-4.1"\nchat_temperature = 0.8\n'
        'embeddings_model = "none"\n[prompt_values.end_detector]\nen = "Be patient. {default}"'
    )
    server.say(Reply(calls=[("Verdict", {"end": True})]), "Good morning to you")

    init_config(_config_file="config.toml")
    pipeline = build_pipeline(index_name="demo")
    chunks = list(pipeline.stream({"input": "Hello"}, config=at("demo")))

    assert len(chunks) > 1
    assert "".join(chunks) == "Good morning to you"
    verdict, reply = server.requests
    assert transcript(verdict["messages"]).startswith("Be patient. People")
    assert (verdict["model"], reply["temperature"]) == ("gpt-4.1", 0.8)
    assert Path(".cache/longthread.db").exists()


def test_tools_make_it_an_agent(server, monkeypatch):
    def clock() -> str:
        return "noon"

    server.apis = {"chat"}
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    init_config(chat_model="openai/chat", agent_model="openai/agent", embeddings_model="none")
    server.say(Reply(calls=[("clock", {})]), "It is noon.")
    pipeline = build_pipeline(tools=[clock], end_detector=False)
    assert pipeline.invoke("Time?", at()) == "It is noon."
    assert {request["model"] for request in server.requests} == {"agent"}


def test_history_is_stored_and_text_is_no_template(db):
    Pipeline(echo()).invoke('fix {"a": 1}', at())
    assert Pipeline(echo()).invoke("{b}", at()) == 'fix {"a": 1}|fix {"a": 1}|{b}'
    assert Pipeline(echo(), history_limit=2).invoke("c", at()) == 'fix {"a": 1}|c'


def test_a_failed_provider_loses_nothing():
    pipeline = Pipeline(Agent(ScriptedModel([ServerError("down")])))
    with pytest.raises(ServerError):
        pipeline.invoke("Hello", at())
    assert said(pipeline) == ["Hello"]


def test_memory_belongs_to_the_user_or_else_to_the_conversation():
    model = ScriptedModel(lambda request: "ok")
    pipeline = Pipeline(Agent(model), memory=words_only)

    def knows(config):
        pipeline.invoke(QUESTION, config)
        return any("Zebulon" in message.content for message in model.requests[-1].messages)

    pipeline.invoke(FACT, at("s", user_id="ada"))
    pipeline.invoke(FACT, at("alone"))
    assert knows(at("other", user_id="ada"))
    assert not any(map(knows, [at("s", user_id="bob"), at("s"), at("ada"), at("ada/s")]))

    pipeline.invoke({"action": "clear_history"}, at("alone"))
    assert said(pipeline, at("alone")) == []
    assert knows(at("alone"))
    pipeline.invoke({"action": "delete_session"}, at("s", user_id="ada"))
    assert not knows(at("third", user_id="ada"))
    assert pipeline.memory(at(user_id="ada")).search("Zebulon") == []


def test_other_processes_may_add_and_delete():
    first, second = Pipeline(Agent(ScriptedModel(lambda r: "ok"))), Pipeline(echo())
    for pipeline, text in (first, "a"), (second, "b"), (first, "c"):
        pipeline.invoke(text, at())
    assert said(first)[::2] == ["a", "b", "c"]
    first.invoke({"action": "delete_session"}, at())
    assert second.invoke("d", at()) == "d"


async def test_calls_on_one_conversation_take_turns():
    pipeline = Pipeline(Agent(ScriptedModel(lambda request: request.messages[-1].content.upper())))
    calls = [asyncio.ensure_future(pipeline.ainvoke(text, at())) for text in "abcd"]
    await asyncio.sleep(0)
    calls[1].cancel()
    await asyncio.gather(*calls, return_exceptions=True)
    assert said(pipeline) == list("aAcCdD")


def test_it_waits_for_the_rest_of_a_thought():
    model = judge(False, True)
    pipeline = Pipeline(echo(), end_detector=EndDetector(model), memory=words_only)
    assert pipeline.invoke("I was wondering", at()) == ""
    assert pipeline.invoke("is it raining?", at()) == "I was wondering|is it raining?"
    assert model.requests[1].messages[-1].content.count("(unanswered)") == 2
    assert [r.speaker for r in pipeline.memory(at()).list()] == ["user", "user", "assistant"]


def test_pass_overrules_the_detector_and_it_cannot_wait_for_ever():
    pipeline = Pipeline(echo(), end_detector=EndDetector(judge(*[False] * 4)))
    assert pipeline.invoke({"input": "a", "pass": True}, at("forced")) == "a"
    assert pipeline.invoke({"input": "a", "pass": False}, at()) == ""
    assert [pipeline.invoke(text, at()) for text in "bcdef"] == [""] * 4 + ["a|b|c|d|e|f"]


@pytest.mark.parametrize("step", [ServerError("down"), "Perhaps."])
def test_if_the_detector_fails_the_agent_answers(step):
    pipeline = Pipeline(echo(), end_detector=EndDetector(ScriptedModel([step])))
    with pytest.warns(ContextWarning, match="end detector failed"):
        assert pipeline.invoke("Hello", at()) == "Hello"


def test_a_slow_detector_is_not_waited_for(server, agent):
    over = threading.Event()
    server.respond = lambda request: over.wait(30) and "late"
    with pytest.warns(ContextWarning, match="took over 0.05 s"):
        assert EndDetector(agent().model, timeout=0.05).is_finished("and then")
    over.set()


@pytest.mark.parametrize(
    ("input", "config", "error", "complaint"),
    [
        ("Hi", None, ConfigError, "session_id"),
        ("Hi", at(user_id=None), ConfigError, "user_id is empty"),
        ("Hi", at("x" * 300), ConfigError, "at most 200"),
        ({"inptu": "Hi"}, at(), MessageError, "inptu"),
        ({"action": "drop"}, at(), MessageError, "clear_history"),
        (" ", at(), MessageError, "empty"),
        (5, at(), MessageError, "not int"),
    ],
)
def test_bad_calls_store_nothing(input, config, error, complaint):
    pipeline = Pipeline(echo())
    with pytest.raises(error, match=complaint):
        pipeline.invoke(input, config)
    assert pipeline.project.list_sessions() == []


def test_one_memory_for_all_users_is_refused():
    with pytest.raises(ConfigError, match="shared by all users"):
        Pipeline(Agent(ScriptedModel([]), memory=words_only("ada")))


async def test_as_a_runnable():
    runnable = Pipeline(Agent(ScriptedModel(lambda request: "one two"))).as_runnable()
    chain = RunnableLambda(lambda text: {"input": text}) | runnable
    assert list(chain.stream("Hi", at())) == ["one", " two"]
    assert [chunk async for chunk in chain.astream("Hi", at())] == ["one", " two"]
    assert await (chain | str.upper).ainvoke("Hi", at()) == "ONE TWO"
    assert chain.batch(["a", "b"], [at("a"), at("b")]) == ["one two"] * 2
