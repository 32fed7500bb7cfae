"""Anthropic's Messages and OpenAI's Responses, with each request checked by the SDK's types."""

import itertools
import json

import pytest
from servers import Raw, Reply, stream

from longthread import (
    Agent,
    AIMessage,
    ConfigError,
    ContextWarning,
    HumanMessage,
    ModelConnectionError,
    Thread,
    ToolCall,
    ToolMessage,
)

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
APIS = ["chat", "responses", "messages"]


def work(n: int) -> str:
    return f"result {n} " * 60


def working(server, steps):
    server.say(
        *(
            Reply(f"Step {n}.", [("work", {"n": n}), ("work", {"n": -n})], "Hm.")
            for n in range(steps)
        )
    )


def thoughts(request):
    return json.dumps(request).count("SEAL")


@pytest.mark.parametrize("api", APIS)
def test_the_same_events_on_every_api(server, agent, api):
    server.say(Reply("So", [("work", {"n": 1})], "Hm"), "Yes.")
    events = list(agent(api=api, tools=[work], system_prompt="Be brief.").stream_events("Go."))
    assert [e.kind for e in events] == [
        "thinking",
        "assistant",
        "tool_call",
        "tool_result",
        "assistant",
    ]
    assert [events[0].text, events[1].text, events[2].call.args] == ["Hm", "So", {"n": 1}]


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_thinking_survives_replay_and_compaction(server, agent, api):
    working(server, 25)
    thread = Thread([HumanMessage("Go.")], compression_max_tokens=3_000)

    agent(api=api, tools=[work], reasoning=True).invoke(thread)

    assert server.refusals == []
    assert len(thread.branch.nodes) > 2
    counts = list(map(thoughts, server.requests))
    assert counts[:3] == [0, 1, 2]
    assert any(counts[-5:])  # thinking from after a compaction is kept


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(APIS, 2)))
def test_a_thread_can_change_apis_in_mid_turn_and_back(server, agent, first, second):
    working(server, 2)
    thread = Thread([HumanMessage("Go.")])
    agent(api=first, tools=[work]).invoke(thread, auto_tool_call=False)

    agent(api=second, tools=[work]).invoke(thread)
    agent(api=first, tools=[work]).invoke(HumanMessage("More.") | thread)

    assert server.refusals == []
    assert thoughts(server.requests[1]) == 0
    assert thoughts(server.requests[-1]) == (first != "chat")


@pytest.mark.parametrize(
    ("api", "provider"), [*((api, "custom") for api in APIS), ("chat", "mistral")]
)
def test_images_in_tool_results(server, agent, api, provider):
    calls = [ToolCall("shot", id="functions.shot:0"), ToolCall("work")]
    results = [ToolMessage([IMAGE], calls[0].id), ToolMessage("text", calls[1].id)]
    agent(api=api, provider=provider).invoke(
        [HumanMessage(["See", IMAGE]), AIMessage(tool_calls=calls), *results]
    )

    (request,) = server.requests
    assert json.dumps(request).count(PIXEL) == 2
    if api == "chat":
        bridge = ["assistant"] * (provider == "mistral")
        assert [m["role"] for m in request["messages"][2:]] == ["tool", "tool", *bridge, "user"]


class TestResponses:
    def test_nothing_is_stored_and_items_go_back_whole(self, server, agent):
        working(server, 1)
        agent("gpt-5", api="responses", tools=[work], reasoning="low").invoke("Go.")
        request = server.requests[1]
        assert (request["store"], request["reasoning"]["effort"]) == (False, "low")
        assert [item.get("id", "")[:2] for item in request["input"]] == [
            "",
            "rs",
            "ms",
            "fc",
            "fc",
            "",
            "",
        ]
        assert request["input"][2]["phase"] == "commentary"

    def test_a_shortened_reply_goes_back_without_its_reasoning(self, server, agent):
        server.say(Reply(calls=[("work", {"n": "1 " * 3_000})], thinking="Hm."))
        agent(api="responses", tools=[work]).invoke(
            Thread([HumanMessage("Go.")], compression_max_tokens=1_000)
        )
        assert (thoughts(server.requests[1]), server.refusals) == (0, [])

    @pytest.mark.parametrize(
        "event",
        [
            {"type": "error", "code": "context_length_exceeded", "message": "no"},
            {"type": "error", "error": {"code": "context_length_exceeded", "message": "no"}},
            {
                "type": "response.failed",
                "response": {"error": {"code": "server_error", "message": "no"}},
            },
        ],
    )
    def test_errors_inside_a_stream_are_understood(self, server, agent, event):
        server.say(stream(event), "fine")
        thread = Thread(
            [HumanMessage("Go."), *(AIMessage(work(n)) for n in range(9)), HumanMessage("And?")]
        )
        assert [event.text for event in agent(api="responses").stream_events(thread)] == ["fine"]


class TestMessages:
    def test_the_provider_s_headers_and_address(self, server, monkeypatch):
        monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
        monkeypatch.setenv("ANTHROPIC_API_BASE", server.url.removesuffix("/v1"))
        Agent("anthropic/claude-sonnet-5-6").invoke("Hi")
        assert server.paths == ["/v1/messages"]
        assert server.headers[0]["authorization"] == "Bearer key"
        assert server.headers[0]["anthropic-version"] == "2026-10-21"
        with pytest.raises(ConfigError, match="temperature"):
            Agent("anthropic/claude-sonnet-5-6", temperature=0)

    def test_breakpoints_mark_what_a_compaction_keeps(self, server, agent):
        working(server, 12)
        thread = Thread([HumanMessage("Go.")], compression_max_tokens=3_000)
        agent(api="messages", tools=[work], system_prompt="Be brief.").invoke(thread)

        request = server.requests[-1]
        blocks = [
            *request["system"],
            *(block for m in request["messages"] for block in m["content"]),
        ]
        assert [b["text"][:7] for b in blocks if "cache_control" in b] == [
            "Be brie",
            "Go.",
            "[Digest",
        ]
        assert request["cache_control"] == {"type": "ephemeral"}

    @pytest.mark.parametrize(
        ("model", "reasoning", "fields"),
        [
            (
                "claude-opus-5-6",
                "high",
                {"thinking": "adaptive", "output_config": {"effort": "high"}},
            ),
            ("claude-sonnet-4-6", True, {"thinking": "adaptive"}),
            ("claude-haiku-4-5-20251001", True, {"thinking": "enabled"}),
            ("claude-sonnet-4-20250514", True, {"thinking": "enabled"}),
            ("claude-opus-5", False, {"thinking": "disabled"}),
            ("claude-sonnet-5-5", False, {"thinking": "between_tools"}),
            (
                "claude-opus-5-6",
                False,
                {"thinking": "adaptive", "output_config": {"effort": "low"}},
            ),
        ],
    )
    def test_thinking_is_asked_for_as_each_model_wants(
        self, server, agent, model, reasoning, fields
    ):
        agent(model, api="messages", reasoning=reasoning).invoke("Hi")
        request = server.requests[0]
        assert request["thinking"]["type"] == fields["thinking"]
        assert request.get("output_config") == fields.get("output_config")

    def test_a_budgeted_turn_that_lacks_its_thinking_ends_without(self, server, agent):
        call = ToolCall("work")
        messages = [HumanMessage("Go."), AIMessage(tool_calls=[call]), ToolMessage("x", call.id)]
        agent("claude-haiku-4-5", api="messages", reasoning=True).invoke(messages)
        assert "thinking" not in server.requests[0]

    @staticmethod
    def message(reason, *blocks):
        return Raw(
            json.dumps({"content": blocks, "stop_reason": reason, "usage": {"output_tokens": 2}})
        )

    def test_a_paused_turn_is_resumed(self, server, agent):
        search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
        found = {"type": "text", "text": "Found."}
        server.say(self.message("pause_turn", search), self.message("end_turn", found))
        built_in = {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}

        reply = agent(api="messages", tools=[work], extra_body=built_in).invoke("Go.")

        assert (reply.content, reply.parts, reply.usage.output_tokens) == (
            "Found.",
            (search, found),
            4,
        )
        assert server.requests[1]["messages"][-1] == {"role": "assistant", "content": [search]}
        assert [tool["name"] for tool in server.requests[1]["tools"]] == [
            "work",
            "recall",
            "web_search",
        ]

    def test_calls_that_were_cut_off_or_failed_their_schema_are_not_run(self, server, agent):
        call = {"type": "tool_use", "id": "toolu_1", "name": "work", "input": {"n": 1}}
        server.say(
            self.message("schema_enforcement_failed", call), self.message("max_tokens", call)
        )
        thread = Thread([HumanMessage("Go.")])
        with pytest.warns(ContextWarning, match="cut off"):
            agent(api="messages", tools=[work]).invoke(thread)
        assert [m.content[:14] for m in thread[1:]] == ["", "Error: not run", "ok"]

    def test_a_stream_without_an_end_is_no_answer(self, server, agent):
        server.say(stream({"type": "content_block_delta", "index": 0, "delta": {"text": "half"}}))
        with pytest.raises(ModelConnectionError):
            list(agent(api="messages").stream("Go."))


@pytest.mark.parametrize("api", APIS)
def test_a_request_does_not_depend_on_what_the_model_was_sent_before(server, agent, api):
    def look() -> HumanMessage:
        return HumanMessage(["Seen.", IMAGE])

    used = agent(api=api, tools=[look, work])
    server.say(*[Reply("", [("look", {}), ("work", {"n": 1})])] * 2, "Done.")
    used.invoke(thread := Thread([HumanMessage("Go.")]))
    thread.append(HumanMessage("And?"))
    diverged = Thread([HumanMessage("Stop."), *thread[1:], AIMessage("No."), HumanMessage("So?")])
    for each in (thread, diverged):
        used.invoke(each.copy())
        agent(api=api, tools=[look, work]).invoke(each.copy())
        assert server.bodies[-1] == server.bodies[-2]
