"""How the budget is set, and what gives way to it."""

import base64
import struct
import subprocess
import sys

import pytest
from checks import count, tokens, transcript
from servers import Reply, error

from longthread import (
    AIMessage,
    BudgetError,
    CompressedMessage,
    ContextWarning,
    HumanMessage,
    SystemMessage,
    Thread,
    TokenCalculator,
    ToolCall,
    ToolMessage,
)


def prose(words, seed=0):
    return " ".join(f"item{(seed + n) * 7919 % 1000}" + "." * (n % 12 == 11) for n in range(words))


def chat(turns, **options):
    thread = Thread(**options)
    for n in range(turns):
        thread.extend([HumanMessage(f"Question {n}?"), AIMessage(prose(100, n))])
    return HumanMessage("And now?") | thread


def size(request):
    return count(request["messages"], request.get("tools"))


def test_the_default_is_the_model_s_window_less_room_for_the_reply(agent):
    budgets = []
    for settings in (
        {"model": "gpt-4"},
        {"model": "gpt-4", "max_tokens": 5_000},
        {"model": "gpt-4.1"},
    ):
        thread = chat(50)
        agent(**settings).invoke(thread)
        budgets.append(thread.view().budget.tokens)
    assert budgets == [6_144, 3_192, 96_000]


def test_a_short_conversation_loads_no_tokenizer_or_catalogue(server):
    program = (
        f"import sys, longthread as t; t.Agent('gpt-4.1', base_url='{server.url}').invoke('Hi');"
        "print({'toktok', 'genai_prices', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_an_overflow_error_teaches_the_window(server, agent):
    server.window = 3_000
    runner = agent("unlisted")
    assert runner.invoke(chat(50)).content == runner.invoke(chat(60)).content == "ok"
    assert server.refusals == ["overflow"]


@pytest.mark.parametrize(
    "refusal",
    [
        error(413, "Payload too large"),
        error(400, "prompt too long; exceeded max context length by 999 tokens"),
        error(400, "maximum context length is 12000 tokens"),  # more than we counted
    ],
)
def test_any_overflow_error_shrinks_the_request(server, agent, refusal):
    server.respond = lambda request: refusal if size(request) > 2_500 else "ok"
    assert agent().invoke(chat(30)).content == "ok"


def test_silent_truncation_is_noticed(server, agent):
    def respond(request):
        read = min(2_048, size(request))
        return Reply(
            "informed" if read == size(request) else "blind", usage={"prompt_tokens": read}
        )

    server.respond = respond
    thread = chat(50)
    with pytest.warns(ContextWarning, match="read 2,048 of"):
        assert agent("unlisted").invoke(thread).content == "informed"
    assert "blind" not in [message.content for message in thread]


def test_counts_are_calibrated_on_reported_usage(server, agent):
    server.respond = lambda r: Reply(prose(100), usage={"prompt_tokens": 2 * size(r)})
    runner, thread = agent("unlisted"), Thread(compression_max_tokens=4_000)
    for n in range(30):
        runner.invoke(HumanMessage(f"Question {n}?") | thread)
    assert 3_000 < max(2 * size(request) for request in server.requests) <= 4_000


def test_recall_comes_with_the_first_omission(server, agent):
    runner, thread = agent(), chat(1, compression_max_tokens=1_500)
    runner.invoke(thread)
    assert "recall" not in str(server.requests[0])

    thread.extend(chat(30))
    server.say(Reply(calls=[("recall", {"id": thread[1].id})]))
    runner.invoke(thread)
    assert server.requests[-1]["messages"][-1]["content"].endswith(thread[1].content)


def test_a_model_that_takes_no_tools_goes_without_recall(server, agent):
    server.respond = lambda r: error(400, "functions are not enabled") if "tools" in r else "ok"
    thread = chat(30, compression_max_tokens=1_500)
    runner = agent()
    with pytest.warns(ContextWarning, match="goes without it"):
        assert runner.invoke(thread).content == "ok"
    runner.invoke(HumanMessage("More.") | thread)
    assert ["tools" in request for request in server.requests] == [True, False, False]


def test_pinned_messages_stay_verbatim():
    thread = Thread([SystemMessage("rules"), HumanMessage(prose(50))], compression_max_tokens=1_200)
    call = ToolCall("f")
    thread.extend(
        [*chat(20), AIMessage(tool_calls=[call]), ToolMessage(prose(150), call.id, pinned=True)]
    )
    pinned = [thread[0], thread[1], thread[-1], thread.append(HumanMessage("newest"))]
    thread.extend(AIMessage(prose(100, n)) for n in range(20))

    view = thread.messages_for_model()

    assert [message for message in view if message in pinned] == pinned
    assert sum(isinstance(message, CompressedMessage) for message in view) == 1


def test_the_larger_of_call_and_result_gives_way_first_and_the_user_s_text_last():
    def view(budget):
        call = ToolCall("write", {"text": prose(200)})
        messages = [
            HumanMessage(prose(200)),
            AIMessage(tool_calls=[call]),
            ToolMessage(prose(70), call.id),
        ]
        shown = Thread(messages, compression_max_tokens=budget).messages_for_model()
        return [a == b for a, b in zip(messages, shown, strict=True)]

    assert view(1_200) == [True, True, True]
    assert view(950) == [True, False, True]
    assert view(600) == [True, False, False]
    with pytest.warns(ContextWarning, match="user's message"):
        assert view(300)[0] is False


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (SystemMessage(prose(500)), "system text"),
        (HumanMessage(prose(500), pinned=True), "pinned message"),
    ],
)
def test_what_cannot_shrink_is_named(server, agent, message, words):
    with pytest.raises(BudgetError, match=words):
        agent().invoke(Thread([message, HumanMessage("Hi")], compression_max_tokens=400))
    assert server.requests == []


def test_tool_schemas_count(agent):
    def verbose():
        pass

    verbose.__doc__ = prose(500)
    with pytest.raises(BudgetError, match="tool schemas"):
        agent(tools=[verbose]).invoke(Thread([HumanMessage("Hi")], compression_max_tokens=400))


@pytest.mark.parametrize("text", ["<|endoftext|>", "上下文窗口已经满了。" * 30, "\ud800"])
def test_odd_text_is_never_undercounted(text):
    assert Thread([HumanMessage(text)]).token_count() > tokens(
        text.encode(errors="replace").decode()
    )


def test_images_are_priced_by_their_size_and_not_their_bytes():
    def image(side):
        png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, side) + bytes(10**6)
        url = "data:image/png;base64," + base64.b64encode(png).decode()
        return HumanMessage([{"type": "image_url", "image_url": {"url": url}}])

    assert TokenCalculator().counts([image(64), image(512), image(8_000)]) == [264, 608, 1_604]


def test_a_five_megabyte_result_is_excerpted_and_can_be_recalled(server, agent):
    lines = [f"{n:06} worker heartbeat, queue depth {n % 97}" for n in range(120_000)]
    lines[61_000] = "ERROR disk quota exceeded on volume vol_7731"

    def logs():
        return "\n".join(lines)

    server.say(Reply(calls=[("logs", {})]))
    thread = Thread([HumanMessage("Why did it stop?")], compression_max_tokens=8_000)
    agent(tools=[logs]).invoke(thread)

    shown, id = transcript(server.requests[1]["messages"][-1:]), thread[2].id
    assert tokens(shown) <= 8_000 / 4
    assert all(text in shown for text in (id, lines[0], lines[61_000], lines[-1]))
    assert thread.recall(id, lines="70001-70002").split("\n")[1:] == lines[70_000:70_002]
    assert f"{id}:90001: {lines[90_000]}" in thread.recall(query="090000")


def test_a_tokenizer_that_is_better_at_a_script_is_not_taken_for_truncation(server, agent):
    text = "ສະບາຍດີທຸກຄົນ " * 1_500
    server.respond = lambda request: Reply("ok", usage={"prompt_tokens": len(text) // 4})
    agent("gemini-2.5-pro").invoke(text)
    assert len(server.requests) == 1
