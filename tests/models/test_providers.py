"""Each provider's own rules, against a server that enforces them."""

import base64
import io
import itertools
import json
import socket
from typing import Annotated, Literal

import anthropic
import pytest
from checks import count
from PIL import Image
from pydantic import BaseModel, Field
from servers import Raw, Reply, delta, error, stream
from vendors import dicts_in, images_in

from longthread import (
    Agent,
    AIMessage,
    BadRequestError,
    ConfigError,
    ContextManager,
    ContextOverflowError,
    ContextWarning,
    HumanMessage,
    ImageMessage,
    ModelConnectionError,
    ModelError,
    Parser,
    QuotaError,
    Request,
    Thread,
    Tool,
)
from longthread.models.providers import DEFAULT_MODELS

APIS = {"chat": "gemini/gemini-3.8-flash", "responses": "openai", "messages": "anthropic"}
pytestmark = pytest.mark.usefixtures("keys")


@pytest.fixture
def keys(server, monkeypatch):
    for provider in DEFAULT_MODELS:
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url)
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", "sk-test")


def named(model):
    """A provider's name stands for its default model."""
    return f"{model}/{DEFAULT_MODELS[model]}" if model in DEFAULT_MODELS else model


def prose(words, seed=0):
    return " ".join(f"item{(seed + n) * 7919 % 1000}" for n in range(words))


def chat(turns, **options):
    thread = Thread(**options)
    for n in range(turns):
        thread.extend([HumanMessage(f"Question {n}?"), AIMessage(prose(100, n))])
    return HumanMessage("And now?") | thread


def image(width, height):
    data = io.BytesIO()
    Image.new("L", (width, height)).save(data, "png")
    url = "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()
    return {"type": "image_url", "image_url": {"url": url}}


def work(step: int = 0):
    return f"Step {step} is done."


def compactions(thread):
    return sum(node.compressed is not None for node in thread.branch.history())


class Box(BaseModel):
    kind: Literal["box"]
    sides: tuple[int, int]
    inner: "Box | None" = None


@pytest.mark.parametrize("reasoning", [None, True, False, "max"])
@pytest.mark.parametrize("provider", [*DEFAULT_MODELS, "openrouter/anthropic/claude-sonnet-5.6"])
def test_each_default_model_works_with_tools_thinking_images_and_a_compaction(
    server, provider, reasoning
):
    def look(step: Annotated[int, Field(gt=-1)], box: Box | None = None):
        return HumanMessage([prose(300, step), image(40, 30)])

    steps = [Reply(calls=[("look", {"step": n})], thinking="Hm.", hidden=200) for n in range(14)]
    server.say(*steps, "Done.")
    thread = Thread([ImageMessage(Image.new("L", (9, 9)))], compression_max_tokens=9_000)

    reply = Agent(named(provider), tools=[look], reasoning=reasoning).invoke(thread)

    assert (reply.content, server.refusals) == ("Done.", [])
    assert compactions(thread)
    assert max(server.sizes) <= 9_000


class TestChoosingTheApi:
    def test_openai_is_asked_on_responses(self, server):
        Agent(named("openai"), tools=[work]).invoke("Hi")
        Agent("gpt-6.2-sol", base_url=server.url, tools=[work]).invoke("Hi")
        assert server.paths == ["/v1/responses"] * 2

    def test_a_stand_in_with_only_chat_completions_is_found_once(self, server):
        server.apis = {"chat"}
        agent = Agent("openai/gpt-4.1")
        assert [agent.invoke("Hi").content, agent.invoke("Hi").content] == ["ok", "ok"]
        assert server.paths == ["/v1/responses", "/v1/chat/completions", "/v1/chat/completions"]
        assert "prompt_cache_key" not in server.requests[-1]

    def test_an_unknown_model_is_reported_as_such(self, server):
        server.apis = {"responses"}
        server.say(error(404, "no such model", code="model_not_found"))
        with pytest.raises(BadRequestError, match="no such model"):
            Agent("openai/gpt-4.1").invoke("Hi")

    def test_on_chat_completions_tools_turn_thinking_off_and_recall_does_not(self, server):
        Agent(named("openai"), api="chat", tools=[work]).invoke("Hi")
        Agent(named("openai"), api="chat").invoke(chat(30, compression_max_tokens=1_500))
        sent = [(r.get("reasoning_effort"), "tools" in r) for r in server.requests]
        assert (sent, server.refusals) == ([("none", True), (None, False)], [])

    @pytest.mark.parametrize("provider", ["ollama", "custom", "openai"])
    def test_a_bare_host_gets_the_usual_path(self, server, provider):
        root = server.url.removesuffix("/v1")
        assert Agent("m", provider=provider, base_url=root).invoke("Hi").content == "ok"

    def test_no_proxy_may_name_a_port(self, server, monkeypatch):
        monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
        monkeypatch.setenv("no_proxy", f"127.1:{server.server_port}")
        url = server.url.replace("127.0.0.1", "127.1")
        assert Agent("m", base_url=url, max_retries=0).invoke("Hi").content == "ok"

    def test_connections_are_kept_alive(self, server, monkeypatch):
        options, real = [], socket.socket.setsockopt
        monkeypatch.setattr(
            socket.socket, "setsockopt", lambda *a: options.append(a[1:]) or real(*a)
        )
        Agent(named("xai")).invoke("Hi")
        assert (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1) in options


class TestSettings:
    @pytest.mark.parametrize(
        ("model", "effort"),
        [
            ("openai", "none"),
            ("openai/gpt-5", "minimal"),
            ("openai/gpt-6.2-sol", "low"),
            ("openai/o3", "low"),
            ("openai/gpt-4.1", None),
            ("groq", "low"),
            ("xai", "low"),
            ("gemini", "low"),
            ("anthropic", "low"),
            ("openrouter/anthropic/claude-opus-5.6", "low"),
        ],
    )
    def test_no_reasoning_is_the_least_that_the_model_allows(self, server, model, effort):
        Agent(named(model), reasoning=False).invoke("Hi")
        (request,) = server.requests
        nested = request.get("reasoning") or request.get("output_config") or {}
        assert request.get("reasoning_effort", nested.get("effort")) == effort

    def test_a_thinking_budget_goes_only_to_a_model_that_takes_one(self, server):
        for model in ("claude-sonnet-4-6", "claude-sonnet-5-6"):
            Agent(f"anthropic/{model}", reasoning={"budget_tokens": 4_000}).invoke("Hi")
        assert [request["thinking"]["type"] for request in server.requests] == [
            "enabled",
            "adaptive",
        ]

    def test_a_temperature_is_refused_early_only_where_the_model_would(self):
        with pytest.raises(ConfigError, match="no temperature while it thinks"):
            Agent(named("openai"), temperature=0)
        Agent(named("openai"), temperature=0, reasoning=False).invoke("Hi")
        Agent(named("openrouter"), temperature=0).invoke("Hi")

    @pytest.mark.parametrize(
        ("model", "limit"),
        [
            ("claude-sonnet-5-6", 128_000),
            ("claude-haiku-4-5-20251001", 64_000),
            ("claude-opus-4-20250514", 16_000),
            ("claude-3-5-haiku-latest", 8_192),
        ],
    )
    def test_claude_may_write_as_much_as_it_can(self, server, model, limit):
        Agent(f"anthropic/{model}").invoke("Hi")
        (request,) = server.requests
        assert (request["max_tokens"], "stream" in request) == (limit, limit > 16_000)

    def test_metadata_is_never_sent(self, server):
        for model in APIS.values():
            said = [HumanMessage("a", metadata={"ip": "10.1"}), AIMessage("b", metadata={"n": 1})]
            thread = Thread([*said, {"role": "user", "content": "c", "metadata": {"ip": "10.1"}}])
            Agent(named(model)).invoke(thread)
            assert thread[0].metadata == thread[2].metadata == {"ip": "10.1"}
        assert not any(b"10.1" in body or b"metadata" in body for body in server.bodies)


class TestCaching:
    @pytest.mark.parametrize("provider", ["openai", "mistral", "openrouter", "xai"])
    def test_each_conversation_has_its_own_lasting_key(self, server, provider):
        agent, thread = Agent(named(provider)), chat(30, compression_max_tokens=1_500)
        for conversation in (thread, HumanMessage("More.") | thread.copy(), "Another."):
            agent.invoke(conversation)
        first, second, other = (
            r.get("prompt_cache_key") or r.get("session_id") or headers["x-grok-conv-id"]
            for r, headers in zip(server.requests, server.headers, strict=True)
        )
        assert first == second != other

    def test_claude_gets_its_marks_through_openrouter(self, server):
        server.say(Reply(calls=[("work", {})]))
        agent = Agent("openrouter/anthropic/claude-sonnet-5.6", tools=[work], system_prompt="Rules")
        agent.invoke(chat(30, compression_max_tokens=3_000))
        marked = [m for m in server.requests[1]["messages"] if "cache_control" in json.dumps(m)]
        assert [m["role"] for m in marked] == ["system", "user", "user", "tool"]
        assert marked[2]["content"][0]["text"].startswith("[Digest")

    @pytest.mark.parametrize("where", ["extra_body", "part"])
    def test_an_hour_s_mark_makes_all_marks_last_an_hour(self, server, where):
        hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
        part = {"type": "text", "text": "Long."} | (hour if where == "part" else {})
        thread = HumanMessage([part]) | chat(30, compression_max_tokens=3_000)
        extra_body = hour if where == "extra_body" else {}
        Agent(named("anthropic"), system_prompt="Rules", extra_body=extra_body).invoke(thread)
        marks = [d["cache_control"] for d in dicts_in(server.requests) if "cache_control" in d]
        assert marks == [hour["cache_control"]] * 4

    def test_a_note_is_asked_for_on_the_prefix_that_is_cached(self, server):
        agent = Agent(named("anthropic"))
        thread = Thread(compression_max_tokens=3_000, compression_prompt=True)
        while not compactions(thread):
            agent.invoke(HumanMessage(prose(100)) | thread)
        before, note, _ = server.requests[-3:]
        assert note | {"messages": None} == before | {"messages": None}
        assert note["messages"][:3] == before["messages"][:3]

    def test_a_note_that_is_answered_with_a_call_is_asked_for_again(self, server):
        server.say(Reply(calls=[("work", {})]), "The state of things.")
        thread = chat(30, compression_max_tokens=3_000, compression_prompt=True)
        Agent(named("anthropic"), tools=[work]).invoke(thread)
        assert [r.get("tool_choice") for r in server.requests] == [None, {"type": "none"}, None]
        assert "The state of things." in json.dumps(server.requests[-1])


class TestThinking:
    @pytest.mark.parametrize("api", APIS)
    def test_hidden_thinking_counts_against_the_budget(self, server, api):
        server.say(*(Reply(calls=[("work", {"step": n})], hidden=3_000) for n in range(200)))
        thread = Thread([HumanMessage("Go.")])
        Agent(named(APIS[api]), tools=[work]).invoke(thread)
        assert (len(server.sizes), server.refusals) == (201, [])
        assert 55_000 < max(server.sizes) <= 96_000

    def test_usage_that_nothing_explains_counts_too(self, server):
        def respond(request):
            calls = sum("tool_calls" in message for message in request["messages"])
            sizes.append(count(request["messages"], request["tools"]) + 3_000 * calls)
            done = len(sizes) == 100
            return Reply(
                "Done.", [] if done else [("work", {})], usage={"prompt_tokens": sizes[-1]}
            )

        sizes, server.respond = [], respond
        Agent(named("xai"), tools=[work]).invoke("Go.")
        assert 80_000 < max(sizes) <= 96_000

    def test_encrypted_thinking_that_comes_without_usage_is_counted_by_its_size(self):
        manager = ContextManager(20_000, format="anthropic")
        thought = {"type": "redacted_thinking", "data": "QUJD" * 4_000}
        reply = {"role": "assistant", "content": [thought, {"type": "text", "text": "Yes."}]}
        manager.add_messages([{"role": "user", "content": "Well?"}, reply])
        assert manager.token_count > 3_000

    @pytest.mark.parametrize("api", APIS)
    def test_thinking_that_is_larger_than_the_budget_gives_way(self, server, api):
        server.say(Reply(calls=[("work", {})], hidden=30_000))
        thread = Thread([HumanMessage("Go.")], compression_max_tokens=8_000)
        Agent(named(APIS[api]), tools=[work]).invoke(thread)
        assert max(server.sizes) <= 8_000
        assert "Step 0 is done." in json.dumps(server.requests[1])

    def test_a_model_that_does_not_bind_its_thinking_keeps_it_through_a_compaction(self, server):
        def read():
            return prose(300)

        server.say(*[Reply(calls=[("read", {})], thinking="Hm.")] * 12)
        thread = Thread([HumanMessage("Go.")], compression_max_tokens=6_000)
        Agent("anthropic/claude-haiku-4-5", tools=[read], reasoning=True).invoke(thread)
        assert compactions(thread)
        for request in server.requests[1:]:
            assert request["thinking"]["type"] == "enabled"
            assert request["messages"][-2]["content"][0]["type"] == "thinking"

    def test_mistral_gets_its_thinking_back(self, server):
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
        server.say(stream(delta(content=[thought]), delta("stop", content="Four.")))
        agent, thread = Agent(named("mistral")), Thread([HumanMessage("2 + 2?")])
        agent.invoke(thread)
        agent.invoke(HumanMessage("Sure?") | thread)
        said = server.requests[1]["messages"][1]["content"]
        assert said == [thought, {"type": "text", "text": "Four."}]


class TestImages:
    def test_claude_takes_the_twenty_first_and_a_very_tall_one(self, server):
        thread = Thread([HumanMessage([image(2_048, 20)]), HumanMessage([image(1_280, 9_000)])])
        thread.extend(HumanMessage([image(8, 8)]) for _ in range(19))
        Agent(named("anthropic")).invoke(thread)
        assert len(list(images_in(server.requests[0]))) == 21
        assert thread[1].parts == (image(1_280, 9_000),)

    def test_a_broken_one_gives_way_only_if_the_model_refuses_it(self, server):
        broken = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        server.respond = lambda r: error(400, "Bad data") if "AAAA" in json.dumps(r) else "ok"
        agent, thread = Agent(named("xai")), Thread([HumanMessage(["See", broken])])
        with pytest.warns(ContextWarning, match="cannot be read"):
            agent.invoke(thread)
        agent.invoke(HumanMessage("More.") | thread)
        assert ["AAAA" in json.dumps(r) for r in server.requests] == [True, False, False]

    def test_of_too_many_the_oldest_go_marked_and_in_few_steps(self, server):
        agent, thread = Agent(named("mistral")), Thread()
        for n in range(1, 21):
            agent.invoke(HumanMessage([image(n, 1)]) | thread)
            assert list(images_in(server.requests[-1]))[-1] == (n, 1)
        sent = [request["messages"] for request in server.requests]
        moves = sum(new[: len(old)] != old for old, new in itertools.pairwise(sent))
        assert (moves, server.refusals) == (3, [])
        assert thread[0].id in json.dumps(sent[-1][0])


class TestSchemas:
    @pytest.mark.parametrize("model", APIS.values())
    @pytest.mark.parametrize("combiner", ["anyOf", "oneOf", "allOf"])
    def test_alternatives_at_the_top_become_one_object(self, server, model, combiner):
        async def run(arguments):
            return arguments

        by_name = {"properties": {"name": {"type": ["string", "null"]}}, "required": ["name"]}
        by_ids = {"properties": {"ids": {"type": "array"}, "size": {"enum": [1, 2]}}}
        schema = {combiner: [{"$ref": "#/$defs/name"}, by_ids], "$defs": {"name": by_name}}
        Agent(named(model), tools=[Tool("find", "Find.", schema, run)]).invoke("Hi")
        sent = next(d for d in dicts_in(server.requests[0]["tools"]) if "properties" in d)
        assert list(sent["properties"]) == ["name", "ids", "size"]
        assert sent.get("required") == (["name"] if combiner == "allOf" else None)

    @pytest.mark.parametrize("model", APIS.values())
    @pytest.mark.parametrize(
        "schema",
        [
            {},
            {"$ref": "#"},
            {"properties": {"a": True, "b": {"type": "object", "required": True}}},
            {"properties": {"a": {"$ref": "#"}, "b": {"anyOf": [{"type": "null"}]}}},
            {"anyOf": [{"required": ["a"]}], "properties": {"a": {"enum": ["x", None]}}},
        ],
    )
    def test_odd_ones_are_taken_too(self, server, model, schema):
        async def run(arguments):
            return arguments

        assert Agent(named(model), tools=[Tool("f", "", schema, run)]).invoke("Hi").content == "ok"

    def test_what_gemini_cannot_be_sent_is_described_and_still_checked(self, server):
        def pay(cents: Annotated[int, Field(gt=0)]):
            return "paid"

        server.say(Reply(calls=[("pay", {"cents": 0})]))
        thread = Thread([HumanMessage("Go.")])
        Agent(named("gemini"), tools=[pay]).invoke(thread)
        assert "exclusiveMinimum: 0" in json.dumps(server.requests[0]["tools"])
        assert thread[2].is_error


class TestReplies:
    @pytest.fixture
    def payments(self):
        def pay(cents: int):
            made.append(cents)

        made = []
        return pay, made

    @staticmethod
    def piece(arguments, name=None, id="call_1", index=0):
        call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
        return delta(tool_calls=[call])

    WHOLE = '{"cents": 5}'

    @pytest.mark.parametrize(
        ("pieces", "paid"),
        [
            ([('{"cents"', "pay"), (": 5}",), (WHOLE,)], [5]),
            ([(WHOLE, "pay"), (WHOLE, "pay")], [5]),
            ([(WHOLE, "pay"), ("", "pay")], [5]),
            ([("{}", "pay"), (WHOLE, "pay")], [5]),
            ([(WHOLE, "pay"), ('{"cents"', "pay"), (":5}",)], [5]),
            ([('{"ce', "pay"), ('{"cents":', "pay"), (WHOLE, "pay")], [5]),
            ([(WHOLE, "pay"), ('{"cents": 6}', "pay")], [5, 6]),
            ([(WHOLE, "pay"), (WHOLE, "pay", "call_1", 1)], [5, 5]),
            ([(WHOLE, "pay", ""), (WHOLE, "pay", "")], [5, 5]),
        ],
    )
    def test_a_call_that_a_stream_repeats_runs_once(self, server, payments, pieces, paid):
        server.say(stream(*(self.piece(*piece) for piece in pieces), delta("tool_calls")))
        Agent(named("xai"), tools=[payments[0]]).invoke("Pay.")
        assert payments[1] == paid

    def test_an_item_that_a_stream_repeats_runs_once(self, server, payments):
        item = {"type": "function_call", "call_id": "c", "name": "pay", "arguments": self.WHOLE}
        done = {"type": "response.output_item.done", "output_index": 0, "item": item}
        server.say(stream(done, done, {"type": "response.completed", "response": {}}))
        Agent(named("openai"), tools=[payments[0]]).invoke("Pay.")
        assert payments[1] == [5]

    @pytest.mark.parametrize("model", APIS.values())
    @pytest.mark.parametrize("finish", ["refusal", "content_filter"])
    def test_the_calls_of_a_refusal_never_run(self, server, payments, model, finish):
        server.say(Reply(calls=[("pay", {"cents": 5})], finish=finish))
        agent, thread = Agent(named(model), tools=[payments[0]]), Thread([HumanMessage("Pay.")])
        with pytest.warns(ContextWarning, match="refused to answer.*not run"):
            assert agent.invoke(thread).refused
        agent.invoke(thread)
        assert (payments[1], server.refusals) == ([], [])

    @pytest.mark.parametrize("model", APIS.values())
    def test_a_reply_that_is_cut_off_is_never_silent(self, server, model):
        server.say(Reply(thinking="Hm.", finish="length"))
        with pytest.warns(ContextWarning, match="raise max_tokens"):
            Agent(named(model)).invoke("Hi")

    def test_a_stream_needs_an_end_but_no_finish_reason(self, server):
        server.say(stream(delta(content="Whole."), "[DONE]"), stream(delta(content="Ha")))
        agent = Agent(named("xai"), max_retries=0)
        assert agent.invoke("Hi").content == "Whole."
        with pytest.raises(ModelConnectionError):
            agent.invoke("Hi")

    def test_the_provider_s_own_compaction_survives_a_stream(self, server):
        summary = {"content": "So far.", "encrypted_content": "QUJD"}
        server.say(
            stream(
                {"type": "content_block_start", "content_block": {"type": "compaction"}},
                {"type": "content_block_delta", "delta": {"type": "compaction_delta", **summary}},
                {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
            )
        )
        assert Agent(named("anthropic")).invoke("Hi").parts == ({"type": "compaction", **summary},)

    def test_the_cost_with_one_s_own_key_includes_the_provider_s(self, server):
        usage = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}
        server.say(Reply("Hi", usage=usage))
        assert Agent(named("openrouter")).invoke("Hi").cost == 5.25


class TestRefusals:
    @pytest.mark.parametrize("streamed", [False, True])
    def test_a_call_that_groq_rejects_is_tried_again(self, server, streamed):
        fields = {"code": "tool_use_failed", "type": "invalid_request_error"}
        in_stream = stream(delta(reasoning="Hm."), {"error": {"message": "no step", **fields}})
        server.say(in_stream if streamed else error(400, "no step", **fields))
        thread = Thread([HumanMessage("Go.")])
        list(Agent(named("groq"), tools=[work]).stream_events(thread))
        assert "no step" in server.requests[1]["messages"][-1]["content"]
        assert [message.content for message in thread] == ["Go.", "ok"]

    @pytest.mark.parametrize(
        "refusal",
        [
            error(400, "top_k is not enabled for this model", code="3051"),
            error(413, "Payload too large"),
            error(400, "maximum context length is 2000 tokens"),
            error(429, "Request too large: Limit 2000", code="rate_limit_exceeded"),
        ],
    )
    def test_a_request_that_fails_for_good_changes_nothing(self, server, refusal):
        agent, thread = Agent(named("mistral")), chat(30)
        entries, server.respond = list(thread.log.entries), lambda request: refusal
        with pytest.raises(BadRequestError):
            agent.invoke(thread)
        assert thread.log.entries == entries
        server.say("ok")
        agent.invoke(thread)
        assert len(server.requests[-1]["messages"]) == 61

    def test_a_rate_limit_lowers_one_thread_s_budget_for_a_while(self, server, monkeypatch):
        text = "Request too large on tokens per min (TPM): Limit 4000, Requested 9000"
        server.say(error(429, text, code="rate_limit_exceeded"))
        agent, thread = Agent(named("xai")), chat(30)
        with pytest.warns(ContextWarning, match="3,000 tokens for 10 minutes"):
            agent.invoke(thread)
        agent.invoke(chat(30))
        assert server.sizes[1] < 3_000 < server.sizes[2]

        agent.invoke(HumanMessage("More.") | thread)
        assert thread.view().budget.tokens == 3_000
        monkeypatch.setattr("longthread.thread.limits.time.monotonic", lambda: 1e12)
        agent.invoke(HumanMessage("More.") | thread)
        assert thread.view().budget.tokens == 96_000

    def test_an_error_that_mentions_tools_does_not_turn_recall_off(self, server):
        server.say(*[error(400, "tool use is fine, but the seed is not")] * 2)
        agent, thread = Agent(named("xai")), chat(30, compression_max_tokens=1_500)
        with pytest.raises(BadRequestError, match="seed"):
            agent.invoke(thread)
        agent.invoke(thread)
        assert "tools" in server.requests[-1]

    @pytest.mark.parametrize(
        ("status", "fields", "kind", "window"),
        [
            (400, "Input is too long for requested model.", ContextOverflowError, None),
            (400, "Too many input tokens. Max input tokens: 8192", ContextOverflowError, None),
            (
                400,
                "The input (61709) is longer than the model's context length (40960 tokens).",
                ContextOverflowError,
                40_960,
            ),
            (
                422,
                "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens",
                ContextOverflowError,
                4_096,
            ),
            (
                400,
                "too many tokens: size limit exceeded. The limit for this model is 128000 tokens",
                ContextOverflowError,
                128_000,
            ),
            (
                400,
                "40000 tokens, too large for model with 32768 maximum context length",
                ContextOverflowError,
                32_768,
            ),
            (400, "Your credit balance is too low to access the API.", QuotaError, None),
            (429, {"code": "project_spend_limit_exceeded"}, QuotaError, None),
            (400, {"code": "billing_hard_limit_reached"}, QuotaError, None),
            (400, "tools.0.name: string too long", BadRequestError, None),
        ],
    )
    async def test_errors_get_their_kind(self, server, status, fields, kind, window):
        fields = fields if isinstance(fields, dict) else {"message": fields}
        server.say(Raw(json.dumps({"error": {"message": "No.", **fields}}), status))
        with pytest.raises(ModelError) as raised:
            await anext(Agent(named("xai")).model.generate(Request([HumanMessage("Hi")])))
        assert (type(raised.value), getattr(raised.value, "window", None)) == (kind, window)

    def test_a_parser_forces_no_call_where_that_is_refused(self, server):
        def respond(request):
            refuses = request.get("tool_choice") == "required"
            return error(400, "no") if refuses else Reply(calls=[("int", {"value": 4})])

        server.respond = respond
        for model in ("anthropic", "deepseek", "xai"):
            parser = Parser(named(model), schema=int)
            assert [parser.parse("2 + 2?"), parser.parse("3 + 1?")] == [4, 4]
        assert (len(server.requests), server.refusals) == (7, [])


def test_a_system_message_keeps_a_place_that_anthropic_takes(server, serve):
    messages = [{"role": "user", "content": "Go."}, {"role": "system", "content": "Be brief."}]
    with anthropic.Anthropic(base_url=serve(upstream=server.url, budget=2_000)) as client:
        for n in range(20):
            client.messages.create(model="claude-sonnet-5-6", max_tokens=9, messages=messages)
            messages += [
                {"role": "assistant", "content": prose(100, n)},
                {"role": "user", "content": "More."},
            ]
    assert server.refusals == []
    assert all(text in json.dumps(server.requests[-1]) for text in ("[Digest", "Be brief."))
