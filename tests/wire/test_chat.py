"""Chat Completions and the servers that copy it."""

import itertools
import json
import re
import socket
import time
import traceback

import pytest
from servers import Raw, Reply, delta, error, sse, stream

from longthread import (
    Agent,
    AIMessage,
    AuthenticationError,
    BadRequestError,
    ConfigError,
    ContextWarning,
    HumanMessage,
    ModelConnectionError,
    ModelTimeoutError,
    Provider,
    QuotaError,
    RateLimitError,
    ServerError,
    Thread,
    ToolCall,
    ToolMessage,
)

KEY = "sk-very-secret"
NOW = {"retry-after-ms": "1"}


def f(x: int = 0):
    return x


def streamed(agent, **options):
    thread = Thread([HumanMessage("Go.")])
    events = list(agent.stream_events(thread, **options))
    return thread, events


def call_delta(name=None, arguments="", **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


class TestAddressesAndKeys:
    def test_a_provider_takes_both_from_its_variables(self, server, monkeypatch):
        monkeypatch.setenv("OPENROUTER_API_BASE", server.url + "/")
        monkeypatch.setenv("OPENROUTER_API_KEY", KEY + "\n")
        Agent("openrouter/acme/large").invoke("Hi")
        assert (server.paths, server.requests[0]["model"]) == (
            ["/v1/chat/completions"],
            "acme/large",
        )
        assert server.headers[0]["authorization"] == f"Bearer {KEY}"

    def test_an_ambient_key_never_goes_to_an_explicit_address(self, server, agent, monkeypatch):
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("API_KEY", KEY)
        agent("openai/gpt-4.1").invoke("Hi")
        agent("gpt-4.1", provider="openai").invoke("Hi")
        assert [headers["authorization"] for headers in server.headers] == [None, None]
        assert server.requests[0]["model"] == "openai/gpt-4.1"

    def test_a_dot_env_file_serves_but_is_never_mixed_with_the_environment(
        self, server, monkeypatch, tmp_path
    ):
        lines = [
            f"BASE_URL={server.url}",
            "API_KEY=${OLLAMA_API_KEY}",
            "OLLAMA_API_BASE=http://127.0.0.1:1",
        ]
        (tmp_path / ".env").write_text("\r\n".join(lines), encoding="utf-8-sig")
        monkeypatch.setenv("OLLAMA_API_KEY", KEY)
        monkeypatch.setenv("OLLAMA_API_BASE", server.url)
        Agent("acme/large").invoke("Hi")
        Agent("ollama/small").invoke("Hi")
        keys = [headers["authorization"] for headers in server.headers]
        assert keys == ["Bearer ${OLLAMA_API_KEY}", f"Bearer {KEY}"]

    @pytest.mark.parametrize(
        ("model", "settings", "words"),
        [
            ("openai/gpt-4.1", {}, "set OPENAI_API_KEY"),
            ("gpt-4.1", {}, "provider/model"),
            ("m", {"base_url": "localhost:8000"}, "must look like"),
            ("m", {"base_url": "http://127.0.0.1", "api_key": KEY + "\r\nx: y"}, "not allowed"),
            ("m", {"base_url": "http://127.0.0.1", "temprature": 1}, "temprature"),
        ],
    )
    def test_wrong_settings_are_named(self, model, settings, words):
        with pytest.raises(ConfigError, match=words) as raised:
            Agent(model, **settings)
        assert KEY not in str(raised.value)


class TestRequests:
    @pytest.mark.parametrize(
        ("provider", "reasoning", "fields"),
        [
            ("openai", True, {"reasoning_effort": "medium", "max_completion_tokens": 9}),
            ("custom", {"effort": "low"}, {"reasoning_effort": "low", "max_tokens": 9}),
            ("openrouter", True, {"reasoning": {"enabled": True}, "max_tokens": 9}),
            ("deepseek", False, {"thinking": {"type": "disabled"}, "max_tokens": 9}),
            ("vllm", True, {"chat_template_kwargs": {"enable_thinking": True}, "max_tokens": 9}),
        ],
    )
    def test_settings_are_in_each_provider_s_words(
        self, server, agent, provider, reasoning, fields
    ):
        agent(
            "m",
            provider=provider,
            api="chat",
            reasoning=reasoning,
            max_tokens=9,
            extra_body={"seed": 1},
        ).invoke("Hi")
        for name in ("prompt_cache_key", "session_id"):
            server.requests[0].pop(name, None)
        messages = [{"role": "user", "content": "Hi"}]
        assert server.requests == [{"model": "m", "seed": 1, "messages": messages, **fields}]

    def test_another_provider_s_calls_are_adapted_on_the_wire_only(self, server, agent):
        call = ToolCall("f", id="call_0123456789")
        thread = Thread(
            [
                HumanMessage("a"),
                AIMessage(tool_calls=[call]),
                ToolMessage("1", call.id),
                HumanMessage("b"),
            ]
        )
        for provider in ("mistral", "mistral", "gemini", "deepseek"):
            agent("m", provider=provider).invoke(thread.copy())

        mistral, again, gemini, deepseek = (request["messages"] for request in server.requests)
        assert re.fullmatch("[a-zA-Z0-9]{9}", mistral[2]["tool_call_id"])
        assert [m["role"] for m in mistral[2:]] == ["tool", "assistant", "user"]
        assert mistral == again
        assert "skip_thought_signature_validator" in json.dumps(gemini[1]["tool_calls"])
        assert deepseek[1]["reasoning_content"] == ""
        assert thread[1].tool_calls == (call,)

    def test_opaque_fields_go_back_to_their_own_model_only(self, server, agent):
        signature = {"google": {"thought_signature": "abc"}}
        server.say(
            stream(
                delta(reasoning_content="Hm"),
                call_delta("f", id="1", extra_content=signature),
                delta("stop"),
            )
        )
        thread, _ = streamed(agent("own", tools=[f]))
        agent("other").invoke(thread.copy())
        agent("own", provider=Provider(replay_reasoning=False)).invoke(thread.copy())

        own, other, without = (request["messages"][1] for request in server.requests[1:])
        assert (own["reasoning_content"], own["tool_calls"][0]["extra_content"]) == (
            "Hm",
            signature,
        )
        assert "Hm" not in json.dumps([other, without])
        assert "abc" not in json.dumps(other)

    def test_signed_thinking_is_dropped_once_its_prefix_changes(self, server, agent):
        def signed(name):
            block = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
            pieces = [{**block, "text": "a"}, {**block, "text": "b"}, {**block, "signature": name}]
            return stream(
                *(delta(reasoning_details=[p]) for p in pieces), delta("stop", content="ok")
            )

        server.say(*map(signed, ["s1", "s2", "s3", "s4"]))
        thread = Thread()
        for prompt in ("old", "old", "new", "new"):
            list(agent(system_prompt=prompt).stream(HumanMessage("Hi") | thread))

        sent = [
            [
                (d["text"], d["signature"])
                for m in r["messages"]
                for d in m.get("reasoning_details", ())
            ]
            for r in server.requests
        ]
        assert sent == [[], [("ab", "s1")], [], [("ab", "s3")]]


class TestStreams:
    def test_deltas_pass_through_unchanged(self, server, agent):
        pieces = ["x", "\n", "\n", "y", "y", "\ud83d", "\ude00"]
        server.say(stream({"choices": []}, *(delta(content=p) for p in pieces), delta("stop")))
        thread, events = streamed(agent())
        assert [event.text for event in events] == pieces
        assert thread[-1].content == "x\n\nyy😀"

    @pytest.mark.parametrize(
        "places",
        [
            ({"index": 0, "id": "a"}, {"index": 0}, {"index": 1, "id": "b"}, {"index": 1}),
            ({"index": 0, "id": "a"}, {"index": 0}, {"index": 0, "id": "b"}, {"index": 0}),
            ({"id": "a"}, {}, {"id": "b"}, {}),
            ({"id": ""}, {}, {"id": ""}, {}),
            (
                {"index": 0, "id": "a"},
                {"index": 0, "id": "a"},
                {"index": 1, "id": "a"},
                {"index": 1},
            ),
        ],
    )
    def test_parallel_calls_are_told_apart(self, server, agent, places):
        parts = [("f", '{"x":'), (None, "1}"), ("f", '{"x":'), (None, "2}")]
        server.say(
            stream(
                *(call_delta(*p, **place) for p, place in zip(parts, places, strict=True)),
                delta("stop"),
            )
        )
        thread, _ = streamed(agent(tools=[f]))
        assert [m["content"] for m in server.requests[1]["messages"][2:]] == ["1", "2"]
        assert len({call.id for call in thread[1].tool_calls} - {""}) == 2

    @pytest.mark.parametrize("arguments", ['{"x": 1', ""])
    def test_a_call_that_was_cut_off_is_not_run(self, server, agent, arguments):
        server.say(Reply(calls=[("f", arguments)], finish="length"))
        with pytest.warns(ContextWarning, match="cut off"):
            streamed(agent(tools=[f]))
        _, reply, result = server.requests[1]["messages"]
        assert reply["tool_calls"][0]["function"]["arguments"] == "{}"
        assert "not run" in result["content"]

    @pytest.mark.parametrize(
        ("text", "starts", "thinking", "answer"),
        [
            ("<think>a < b</think>\n\nyes <think>", False, "a < b", "yes <think>"),
            ("a</think>yes", True, "a", "yes"),
            ("<th", False, "", "<th"),
            (" <b>yes</think>", False, "", " <b>yes</think>"),
        ],
    )
    @pytest.mark.parametrize("size", [1, 3, 99])
    def test_think_tags(self, server, agent, text, starts, thinking, answer, size):
        server.say(
            stream(
                *(delta(content=text[i : i + size]) for i in range(0, len(text), size)),
                delta("stop"),
            )
        )
        thread, events = streamed(agent(starts_in_thinking=starts))
        assert (thread[-1].reasoning, thread[-1].content) == (thinking, answer)
        assert "".join(event.text for event in events if event.kind == "assistant") == answer

    def test_keep_alives_do_not_count_as_progress(self, server, agent):
        pings = (time.sleep(0.01) or ": ping\n\n" for _ in range(500))
        server.say(
            Raw(itertools.chain([sse(delta(content="a"))], pings), content_type="text/event-stream")
        )
        with pytest.raises(ModelTimeoutError):
            streamed(agent(timeout=0.1))

    def test_a_stream_that_breaks_off_is_no_answer_and_is_not_repeated(self, server, agent):
        server.say(stream(delta(content="half")))
        thread = Thread([HumanMessage("Go.")])
        with pytest.raises(ModelConnectionError, match="broke off"):
            list(agent().stream(thread))
        assert (len(thread), len(server.requests)) == (1, 1)

    def test_an_error_inside_a_stream_is_retried_if_nothing_was_shown(self, server, agent):
        server.say(stream({"error": {"type": "overloaded_error", "message": "Overloaded"}}), "fine")
        assert [event.text for event in streamed(agent())[1]] == ["fine"]


class TestFailures:
    @pytest.mark.parametrize(
        ("response", "kind", "requests"),
        [
            (error(401, f"Incorrect API key provided: {KEY}"), AuthenticationError, 1),
            (
                Raw('[{"error": {"code": 400, "message": "API key not valid."}}]', 400),
                AuthenticationError,
                1,
            ),
            (error(404, "no such\nmodel \x1b[2J"), BadRequestError, 1),
            (error(400, "tool name is too long: limit 64 tokens"), BadRequestError, 1),
            (error(429, "no credit", NOW, code="insufficient_quota"), QuotaError, 1),
            (error(429, "token limit: reduce the length of the messages", NOW), RateLimitError, 3),
            (error(429, "later", {"retry-after": "3600"}), RateLimitError, 1),
            (error(429, "later", details=[{"retryDelay": "900s"}]), RateLimitError, 1),
            (Raw("<html>Bad gateway</html>", 502, "text/html", NOW), ServerError, 3),
            (error(500, "no", {"x-should-retry": "false"}), ServerError, 1),
            (Raw("<html>Welcome</html>", 200, "text/html"), BadRequestError, 1),
        ],
    )
    def test_errors_are_typed_retried_and_one_clean_line(
        self, server, agent, response, kind, requests
    ):
        server.respond = lambda request: response
        with pytest.raises(kind) as raised:
            agent(api_key=KEY).invoke("Hi")
        assert (type(raised.value), len(server.requests)) == (kind, requests)
        assert str(raised.value).isprintable()
        assert KEY not in "".join(traceback.format_exception(raised.value)[-1:]) + repr(
            raised.value
        )
        assert raised.value.__context__ is None

    def test_a_passing_failure_is_hidden(self, server, agent):
        server.say(error(503, "busy", NOW), "fine")
        assert agent().invoke("Hi").content == "fine"

    def test_a_server_that_is_not_there(self):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ModelConnectionError, match=url):
            Agent("m", base_url=url, max_retries=0).invoke("Hi")
