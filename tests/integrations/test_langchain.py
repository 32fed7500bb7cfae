import asyncio
import gc
import json
import re
import subprocess
import sys

import pytest
from checks import count
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core import messages as lc
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.tools import ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, Field
from servers import Reply, error

from longthread import (
    Agent,
    AuthenticationError,
    ConfigError,
    ContextManager,
    ContextWarning,
    HumanMessage,
    LangChainAdapter,
    LangChainMiddleware,
    Parser,
    ScriptedModel,
    Thread,
    ToolCall,
    ToolResultHideRule,
    run_tool_call,
)
from longthread.integrations.langchain import middleware as codec


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")


@pytest.fixture
def llm(server):
    server.keeps_alive = False  # its shared clients would outlive their event loops
    return ChatOpenAI(model="gpt-4.1", base_url=server.url, api_key="sk-secret", stream_usage=True)


@tool
def read(page: int) -> str:
    """Read a page."""
    return "\n".join(f"page {page} line {n} holds the code Z{page * 977 + n}" for n in range(20))


def reads(pages):
    return [Reply(calls=[("read", {"page": page})]) for page in pages]


def ask(text="Go"):
    return HumanMessage(text) | Thread()


def size(request):
    return count(request["messages"], request.get("tools"))


class Thinker(BaseChatModel):
    """Replies in content blocks, with signed thinking."""

    model: str = "thinker"
    seen: list = Field(default_factory=list)
    _llm_type = "thinker"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None):
        self.seen.append(messages)
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": f"s{len(self.seen)}"}
        reply = lc.AIMessage(
            [thinking, {"type": "text", "text": "Yes."}],
            response_metadata={"model_provider": "anthropic"},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def signatures(messages):
    return re.findall(r"'signature': '(\w+)'", str([m.content for m in messages]))


def test_the_core_never_imports_it():
    program = (
        "import sys; from longthread import Agent, HumanMessage, ScriptedModel, Thread\n"
        "def f(): ...\n"
        "HumanMessage('a') | Thread() | Agent(ScriptedModel('b'), tools=[f])\n"
        "assert not [name for name in sys.modules if 'langchain' in name]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


# Its models and tools


def test_a_chat_model_streams_and_calls_its_tools(llm, server):
    server.say(*reads([1]), "It is Z977.")
    thread = ask()
    events = list(Agent(llm, tools=[read, read]).stream_events(thread))
    assert [e.text for e in events if e.kind == "assistant"] == ["It i", "s Z9", "77."]
    assert server.requests[1]["messages"][-1]["content"] == read.invoke({"page": 1})
    assert thread[-1].usage.input_tokens == size(server.requests[1])
    assert thread.cost > 0


def test_a_call_that_was_cut_off_does_not_run(llm, server):
    server.say(Reply(calls=[("read", '{"page": 1')], finish="length"))
    thread = ask()
    with pytest.warns(ContextWarning, match="cut off"):
        list(Agent(llm, tools=[read]).stream_events(thread))
    assert "not run" in thread[2].content


def test_its_overflow_lowers_the_budget_and_its_errors_hide_the_key(llm, server):
    server.window = 2_000
    server.say(*reads(range(12)), "Done", error(401, "bad key sk-secret"))
    assert Agent(llm, tools=[read]).invoke(ask()).content == "Done"
    assert server.refusals == ["overflow"]
    with pytest.raises(AuthenticationError, match=r"^gpt-4.1: bad key \[key\]"):
        Agent(llm).invoke(ask())
    with pytest.raises(ConfigError, match="set it on the model itself"):
        Agent(llm, temperature=0)


@pytest.mark.parametrize("method", ["function_calling", "json_mode", "json_schema"])
def test_a_chat_model_parses(llm, server, method):
    class Person(BaseModel):
        age: int

    calls = method == "function_calling"
    server.say(Reply(calls=[("Person", {"age": 30})]) if calls else '{"age": 30}')
    assert Parser(llm, schema=Person, method=method).parse("She is 30") == Person(age=30)
    request = server.requests[0]
    demand = request["tool_choice"] if calls else request["response_format"]["type"]
    assert demand == {"function_calling": "required", "json_mode": "json_object"}.get(
        method, method
    )


def test_thinking_goes_back_only_to_its_own_model(agent, server):
    first, second, thread = Thinker(), Thinker(model="other"), ask()
    assert Agent(first).invoke(thread).reasoning == "Hm."
    for model in (first, second):
        Agent(model).invoke(HumanMessage("More") | thread)
    assert (signatures(first.seen[-1]), signatures(second.seen[-1])) == (["s1"], [])
    agent().invoke(HumanMessage("More") | thread)
    assert "signature" not in json.dumps(server.requests)


async def test_tools_give_images_and_errors():
    @tool(response_format="content_and_artifact")
    async def look(fail: bool):
        """Look."""
        if fail:
            raise ToolException("too dark")
        return [{"type": "image", "base64": "AAAA", "mime_type": "image/png"}], "private"

    look.handle_tool_error = True
    seen = await run_tool_call(ToolCall("look", {"fail": False}), look)
    assert seen.parts == (
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    )
    failed = await run_tool_call(ToolCall("look", {"fail": True}), look)
    assert (failed.content, failed.is_error) == ("Error: too dark", True)
    reply = await Agent(ScriptedModel([ToolCall("look"), "ok"]), tools=look).ainvoke(
        thread := ask()
    )
    assert reply.content == "ok"
    assert thread[2].is_error


# The chat history


@pytest.mark.filterwarnings("ignore:RunnableWithMessageHistory")
def test_the_history_fits_and_loses_nothing(llm, server):
    history = LangChainAdapter(manager := ContextManager(max_tokens=1_000))
    chain = RunnableWithMessageHistory(llm, lambda session_id: history)
    for page in range(10):
        chain.invoke(read.func(page), {"configurable": {"session_id": "a"}})
    assert count(server.requests[-1]["messages"][:-1], None) <= 1_000
    assert len(manager.messages) == 20
    assert "page 3 line 7" in manager.recall(query="Z2938")
    history.clear()
    assert history.messages == []


# The middleware


def graph(llm, saver=None, budget=2_000, interrupt_before=None, **options):
    return create_agent(
        llm,
        [read],
        system_prompt="Be brief.",
        middleware=[LangChainMiddleware(budget, **options)],
        checkpointer=saver,
        interrupt_before=interrupt_before,
    )


def say(agent, text, thread="a"):
    state = agent.invoke(text and {"messages": [text]}, {"configurable": {"thread_id": thread}})
    return state["messages"]


def test_requests_fit_and_each_message_is_decoded_once(llm, server, monkeypatch):
    decoded, decode = [], codec.decode
    monkeypatch.setattr(codec, "decode", lambda m, *id: decoded.append(m) or decode(m, *id))
    agent = graph(llm, InMemorySaver())
    server.say(*reads(range(20)), "Read", Reply(calls=[("recall", {"query": "Z2938"})]))
    say(agent, "Read it all")
    messages = say(agent, "Where is Z2938?")
    assert "page 3 line 7" in messages[-2].content
    assert messages[2].content == read.func(0)
    assert max(map(size, server.requests)) <= 2_000
    assert server.refusals == []
    assert len(decoded) == len(messages)  # less the last reply, and with the system prompt
    assert [m["role"] for m in server.requests[-1]["messages"]].count("system") == 1


def test_a_restart_sends_the_same_request(llm, server):
    agent = graph(llm, saver := InMemorySaver())
    server.say(*reads(range(20)))
    say(agent, "Read it all")
    checkpoint = agent.get_state({"configurable": {"thread_id": "a"}}).config
    for running in (agent, graph(llm, saver)):
        running.invoke({"messages": [lc.HumanMessage("And now?", id="next")]}, checkpoint)
    assert len(server.requests[-1]["messages"]) < 20
    assert server.requests[-1] == server.requests[-2]


def test_a_history_that_is_sent_again_without_ids_keeps_its_prefix(llm, server, monkeypatch):
    history = [{"role": ("user", "assistant")[n % 2], "content": read.func(n)} for n in range(9)]
    agent = graph(llm)
    agent.invoke({"messages": history})
    decoded, decode = [], codec.decode
    monkeypatch.setattr(codec, "decode", lambda m, *id: decoded.append(m) or decode(m, *id))
    history += [{"role": "assistant", "content": "ok"}, {"role": "user", "content": "More"}]
    agent.invoke({"messages": history})
    assert len(decoded) == 2
    graph(llm).invoke({"messages": history})

    first, second, restarted = (request["messages"] for request in server.requests)
    assert "Digest" in json.dumps(first)
    assert second[:-2] == first
    assert restarted == second


def test_recall_reads_the_right_message_when_other_middleware_adds_some(llm, server):
    @wrap_model_call
    def with_example(request, handler):
        example = [lc.HumanMessage("An example"), lc.AIMessage("Its answer")]
        return handler(request.override(messages=[*example, *request.messages]))

    def recall_the_first(request):
        if "page 0 line 7" in request["messages"][-1]["content"]:
            return "Found"
        id = re.search(r"\[old (\w+)\]", json.dumps(request["messages"]))[1]
        return Reply(calls=[("recall", {"id": id})]) if len(server.requests) == 4 else "Not found"

    rule = ToolResultHideRule("read", on_hide_message="[old {id}]")
    middleware = [with_example, LangChainMiddleware(tool_hide_rules=[rule])]
    server.say(*reads(range(3)))
    server.respond = recall_the_first
    state = create_agent(llm, [read], middleware=middleware).invoke({"messages": ["Go"]})
    assert state["messages"][-1].text == "Found"


def test_recall_reads_an_id_straight_after_a_restart(llm, server):
    server.say(*reads(range(20)))
    say(graph(llm, saver := InMemorySaver()), "Read it all")
    marked = re.findall(r"\b[a-z]{2}\d{6}\b", json.dumps(server.requests[-1]["messages"]))[0]
    server.say(Reply(calls=[("recall", {"id": marked}), ("recall", {"id": "nothing"})]))
    say(graph(llm, saver, interrupt_before=["tools"]), "Look back")
    *_, found, missing, _ = say(graph(llm, saver), None)
    assert found.content.startswith(f"[{marked}")
    assert missing.status == "error"


async def test_conversations_are_kept_apart_even_under_the_same_ids(llm, server):
    search = Reply(calls=[("recall", {"query": "password"})])
    server.respond = lambda request: "ok" if request["messages"][-1]["role"] == "tool" else search
    agent = graph(llm)
    openings = [lc.HumanMessage(f"My password is P{n}", id="same") for n in range(6)]
    states = await asyncio.gather(*(agent.ainvoke({"messages": [m]}) for m in openings))
    for n, state in enumerate(states):
        assert re.findall(r"P\d", state["messages"][2].content) == [f"P{n}"]


def test_an_edited_message_is_noticed_and_memory_is_bounded(llm, server):
    def threads():
        gc.collect()
        return sum(type(found) is Thread for found in gc.get_objects())

    agent = graph(llm, InMemorySaver(), max_conversations=2)
    say(agent, lc.HumanMessage("A secret", id="first"))
    say(agent, lc.HumanMessage("Redacted", id="first"))
    assert "secret" not in json.dumps(server.requests[-1])
    before = threads()
    for thread in "bcdef":
        say(agent, "Hello", thread)
    assert threads() <= before + 1


def test_hide_rules_apply_and_the_replys_schema_is_counted(llm, server):
    class Answer(BaseModel):
        code: str = Field(description="The code that was asked for. " * 100)

    hiding = ToolResultHideRule(tool_name="read", on_hide_message="[hidden]")
    middleware = [LangChainMiddleware(1_500, tool_hide_rules=[hiding])]
    agent = create_agent(llm, [read], middleware=middleware, response_format=ToolStrategy(Answer))
    server.say(*reads(range(30)), Reply(calls=[("Answer", {"code": "Z1"})]))
    assert agent.invoke({"messages": ["Go"]})["structured_response"] == Answer(code="Z1")
    assert server.requests[2]["messages"][2]["content"].startswith("[hidden]")
    assert max(map(size, server.requests)) <= 1_500


def test_an_overflow_lowers_the_middlewares_budget(llm, server):
    server.window = 2_000
    server.say(*reads(range(12)), "Done")
    assert say(graph(llm, budget=None), "Go")[-1].text == "Done"
    assert server.refusals == ["overflow"]


def test_thinking_is_kept_only_after_the_prefix_that_it_was_signed_against():
    agent = graph(model := Thinker(), saver := InMemorySaver(), budget=3_000)
    for page in range(14):
        say(agent, read.func(page))
    say(graph(model, saver, budget=3_000), "More")
    *_, last = model.seen
    kept = signatures(last)
    assert "s14" in kept
    assert "s1" not in kept
    for signature in kept:
        signed_after = [message.content for message in model.seen[int(signature[1:]) - 1]]
        assert [message.content for message in last[: len(signed_after)]] == signed_after
