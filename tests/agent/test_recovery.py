"""One odd reply, result or refusal must not spoil a thread, or the calls after it."""

import json
import subprocess
import sys

import pytest
from servers import Raw, Reply, error

from longthread import (
    Agent,
    AIMessage,
    ConfigError,
    ContextManager,
    ContextOverflowError,
    ContextWarning,
    HumanMessage,
    MessageError,
    ModelError,
    ScriptedModel,
    ServerError,
    SystemMessage,
    Thread,
    ToolCall,
    ToolMessage,
)


def said(messages):
    return [message.content for message in messages]


def result_of(function):
    thread = HumanMessage("Go.") | Thread()
    Agent(ScriptedModel([ToolCall(function.__name__), "ok"]), tools=[function]).invoke(thread)
    return thread[2]


@pytest.mark.parametrize("words", [1, 3_000])
@pytest.mark.parametrize("text", ["Too large", "maximum context length is 100000 tokens"])
@pytest.mark.filterwarnings("ignore::longthread.ContextWarning")
def test_an_overflow_that_no_size_cures_is_reported_and_forgotten(server, agent, text, words):
    runner, thread = agent(), Thread([SystemMessage("Be good. " * 30), HumanMessage("hi " * words)])
    server.respond = lambda request: error(413, text)
    with pytest.raises(ContextOverflowError, match=text):
        runner.invoke(thread)

    server.respond = lambda request: "ok"
    assert runner.invoke(thread).content == "ok"
    assert server.requests[-1]["messages"][1]["content"] == "hi " * words


def test_tokens_that_the_provider_adds_do_not_shrink_the_budget(server, agent):
    server.say(Reply("Found it.", usage={"prompt_tokens": 90_000}))
    thread = Thread([HumanMessage("search this " * 900)], compression_max_tokens=8_000)
    agent().invoke(thread)
    agent().invoke(HumanMessage("More.") | thread)
    assert [m["content"] for m in server.requests[-1]["messages"]] == said(thread[:3])


def test_a_larger_budget_gives_the_user_s_text_back():
    thread = Thread([HumanMessage("word " * 3_000)], compression_max_tokens=500)
    with pytest.warns(ContextWarning):
        assert thread.fit().tokens <= 500
    thread.compression_max_tokens = 50_000
    assert thread.messages_for_model() == thread.copy().messages_for_model() == thread.messages


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_made_up_tool_name_goes_back_as_one_that_the_api_takes(server, agent, api):
    server.say(Reply(calls=[("multi_tool_use.parallel", {})]))
    agent(api=api).invoke("Go.")
    assert b'"name":"multi_tool_use_parallel"' in server.bodies[-1]


def test_an_image_given_as_a_bare_url_reaches_the_responses_api(server, agent):
    url = "https://example.invalid/a.png"
    agent(api="responses").invoke(HumanMessage([{"type": "image_url", "image_url": url}]))
    assert server.requests[0]["input"][0]["content"][0]["image_url"] == url


def test_a_short_key_does_not_garble_an_error(server, agent):
    server.say(error(401, "max_tokens exceeds what the key 'x' allows"))
    with pytest.raises(ModelError, match=r"max_tokens exceeds what the key '\[key\]' allows"):
        agent(api_key="x").invoke("Hi")


@pytest.mark.parametrize(
    "setting", [{"headers": {"a": 1}}, {"max_retries": "2"}, {"reasoning": 3}, {"extra_body": []}]
)
def test_a_setting_of_the_wrong_type_is_named(agent, setting):
    with pytest.raises(ConfigError, match=min(setting)):
        agent(**setting)


def test_a_hide_rule_of_the_wrong_type_is_named():
    with pytest.raises(ConfigError, match="tool_hide_rules"):
        Thread(tool_hide_rules=["snapshot"])


def test_an_interrupt_in_a_tool_reaches_the_caller_and_later_calls_work():
    program = """
from longthread import Agent, ScriptedModel, ToolCall
def stop(): raise KeyboardInterrupt
agent = Agent(ScriptedModel([ToolCall("stop"), "alive"]), tools=[stop])
try: agent.invoke("Go.")
except KeyboardInterrupt: print(agent.invoke("Again.").content)
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60) == b"alive\n"


def test_a_tool_that_yields_gives_a_list_or_its_error():
    async def count():
        yield 1
        yield 2

    def read():
        yield 1
        raise OSError("disk")

    assert json.loads(result_of(count).content) == [1, 2]
    assert result_of(read).content == "Error: OSError: disk"


def test_deeply_nested_envelopes_are_just_text():
    def fetch():
        return '{"content":[' * 400 + "]}" * 400

    assert result_of(fetch).content == fetch()


def test_media_that_fill_a_result_s_whole_share_leave_a_valid_view():
    image = {"type": "image_url", "image_url": {"url": "https://a.invalid/a.png", "detail": "low"}}
    for budget in range(60, 80):
        call = ToolCall("look")
        result = ToolMessage(["word " * 99, image], call.id)
        messages = [HumanMessage("Go."), AIMessage(tool_calls=[call]), result]
        assert Thread(messages, compression_max_tokens=budget).view().tokens <= budget


def test_the_results_of_an_agent_s_own_recall_tool_are_searched():
    def recall():
        return "the code is ZEBRA77"

    thread = HumanMessage("Go.") | Thread()
    script = [ToolCall("recall"), *[ToolCall("recall_message", {"query": "ZEBRA77"})] * 2, "ok"]
    Agent(ScriptedModel(script), tools=[recall]).invoke(thread)
    assert thread[6].content.splitlines()[1:] == [f"{thread[2].id}:1: the code is ZEBRA77"]


@pytest.mark.parametrize("at", range(4))
def test_a_fork_is_the_thread_as_it_reads_now_up_to_a_message(at):
    thread = Thread([SystemMessage("old"), *map(HumanMessage, ["moved", "a", "secret", "b"])])
    thread.pop(3)
    thread.extend([thread.pop(1), SystemMessage("new")])
    thread.branch.fork(at=at)
    assert said(thread) == said(thread.copy()) == ["new", "a", "b", "moved"][: at + 1]


def test_any_id_can_be_found_and_popped():
    thread = Thread([HumanMessage("a"), HumanMessage("b", id="sales-call")])
    assert thread.pop(thread.index(HumanMessage("b"))).id == "sales-call"
    assert said(thread.messages_for_model()) == ["a"]


def test_another_model_s_reply_without_text_is_not_sent_blank(server, agent):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    reply = AIMessage([search], model="claude", api="messages")
    agent().invoke([HumanMessage("a"), reply, HumanMessage("b")])
    assert server.requests[0]["messages"][1]["content"] == "(No text.)"


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", {"choices": [{"message": {"content": "x"}}], "usage": {"prompt_tokens": "3"}}),
        ("messages", {"content": [{"type": "tool_use"}], "stop_reason": "tool_use"}),
        ("responses", {"output": [{"id": "x"}]}),
    ],
)
def test_a_malformed_reply_is_the_server_s_error(server, agent, api, body):
    server.say(Raw(json.dumps(body)))
    with pytest.raises(ServerError, match="the reply is malformed"):
        agent(api=api, max_retries=0).invoke("Hi")


def test_a_returned_message_keeps_its_flags():
    def check():
        return ToolMessage("bad", is_error=True, pinned=True)

    result = result_of(check)
    assert (result.is_error, result.pinned) == (True, True)


def test_the_model_is_told_of_arguments_that_the_user_changed():
    def refund(euros: int):
        return "Done."

    model = ScriptedModel([ToolCall("refund", {"euros": 100}, "c")])
    runner, thread = Agent(model, tools=[refund], auto_tool_call=False), Thread()
    runner.invoke(HumanMessage("Refund me.") | thread)
    runner.run_tool_call(ToolCall("refund", {"euros": 10}, "c"), thread=thread)
    assert thread[-1].content == '(The user ran it with {"euros":10}.)\nDone.'


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url"},
        {"type": "search_result", "content": object()},
        {"type": "tool_use", "id": "a", "name": "f", "input": {"x": object()}},
    ],
)
def test_what_would_fail_every_later_request_is_refused_on_arrival(block):
    manager = ContextManager(format="anthropic")
    with pytest.raises(MessageError, match="message 0: "):
        manager.add_message({"role": "assistant", "content": [block]})
    assert manager.get_context() == []


def test_imported_calls_that_share_an_id_are_refused_before_any_runs():
    ran = []

    def pay(to: str) -> None:
        ran.append(to)

    calls = [ToolCall("pay", {"to": name}, id="") for name in ("Ada", "Bo")]
    thread = Thread([HumanMessage("Pay them."), AIMessage(tool_calls=calls)])
    with pytest.raises(MessageError, match="several pending calls have the id ''"):
        Agent(ScriptedModel([]), tools=[pay]).invoke(thread)
    assert (ran, thread.pending_calls) == ([], calls)
