import json
import threading

import httpx2
import pytest
from sdk_loops import anthropic_turn, openai_turn
from servers import Raw, Reply, delta, error, sse

from longthread.wire import dicts

SDKS = pytest.mark.parametrize("turn", [openai_turn, anthropic_turn])
STREAMS = pytest.mark.parametrize("stream", [True, False])


def weather(name, arguments):
    assert name == "get_weather"
    return f"{arguments['city']}: " + "mild and dry, " * 40 + f"station ST_{arguments['city']}"


def call(n):
    return ("get_weather", {"city": f"c{n}"})


def asked():
    return [{"role": "user", "content": "Tour the cities."}]


def long_chat(secret="nothing"):
    said = [f"Point {n}: " + "and so on " * 30 for n in range(41)]
    said[3] = f"the code is {secret}"
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]


def post(url, messages, key="k", **fields):
    body = {"model": "gpt-4.1", "messages": messages, **fields}
    return httpx2.post(
        f"{url}/v1/chat/completions", json=body, headers={"authorization": f"Bearer {key}"}
    )


@pytest.fixture
def proxy(serve, server):
    return serve(upstream=server.url, budget=1_500)


@SDKS
@STREAMS
def test_an_sdk_loop_outlives_the_window_and_never_sees_recall(server, proxy, turn, stream):
    recall = ("recall", {"query": "ST_c2"})
    server.window = 1_500
    server.say(*(Reply(f"Step {n}.", [call(n)], "Hm.") for n in range(25)))
    server.say(
        Reply("Wait. ", [recall], "Hm."), Reply(calls=[recall, call(99)], thinking="Hm."), "Done."
    )
    history = asked()

    assert turn(proxy, "KEY", history, weather, stream=stream) == "Done."

    assert server.refusals == []
    assert "station ST_c2" in json.dumps(server.requests[-2]["messages"][-1])
    assert "recall" not in json.dumps(history)
    assert len(history) == 1 + 2 * 26 + 1
    assert {headers["authorization"] for headers in server.headers} == {"Bearer KEY"}


@SDKS
def test_a_cold_worker_sends_the_same_bytes_as_a_warm_one(server, serve, proxy, turn):
    server.say(*(Reply(calls=[call(n)], thinking="Hm.") for n in range(25)))
    turn(proxy, "k", history := asked(), weather)
    warm = server.bodies[:]
    for step in (24, 9, 17):
        turn(serve(upstream=server.url, budget=1_500), "k", history[: 1 + 2 * step], weather)
        assert server.bodies[-1] == warm[step]


@pytest.mark.parametrize("length", range(21, 41, 2))
def test_an_edited_turn_costs_only_itself_and_sends_what_a_cold_worker_would(
    server, serve, proxy, monkeypatch, length
):
    chat = long_chat()[: length + 2]
    for end in (length - 2, length, length + 2):
        post(proxy, chat[:end])
    starts, read = [], dicts.read
    monkeypatch.setattr(dicts, "read", lambda *args: starts.append(args[2]) or read(*args))
    for text in ("Or rather this. " * 40, "No, that."):
        edited = [*chat[:-1], {"role": "user", "content": text}]
        post(proxy, edited)
    assert starts == [length + 1] * 2

    post(serve(upstream=server.url, budget=1_500), edited)
    assert server.bodies[-1] == server.bodies[-2]


@SDKS
def test_a_model_that_recalls_for_ever_is_stopped(server, proxy, turn):
    server.respond = lambda request: Reply("Hm. ", [("recall", {"query": "Point"})])
    turn(proxy, "k", long_chat(), weather)
    assert len(server.requests) == 7
    assert "none" in str(server.requests[-1]["tool_choice"])


def test_a_request_under_the_budget_and_its_reply_are_untouched(server, proxy):
    body = (
        b'{ "model":"m", "x": 1.10, "messages":[{"role":"user","content":"'
        + b"word " * 900
        + b'"}] }'
    )
    reply = Raw(
        b'{"odd":  true}', 201, headers={"x-request-id": "7", "access-control-allow-origin": "*"}
    )
    server.say(reply)
    response = httpx2.post(
        f"{proxy}/v1/chat/completions?beta=true", content=body, headers={"x-mine": "1"}
    )
    assert (server.bodies, server.paths, server.headers[0]["x-mine"]) == (
        [body],
        ["/v1/chat/completions?beta=true"],
        "1",
    )
    assert (response.status_code, response.content, response.headers["x-request-id"]) == (
        201,
        reply.body,
        "7",
    )
    assert "access-control-allow-origin" not in response.headers


def test_unknown_fields_and_errors_survive_fitting(server, proxy):
    server.say(refused := error(429, "slow down", {"retry-after": "3"}))
    messages = long_chat()
    messages[-1]["mine"] = 1
    response = post(proxy, messages, seed=5)
    assert (server.requests[0]["seed"], server.requests[0]["messages"][-1]) == (5, messages[-1])
    assert (response.status_code, response.text, response.headers["retry-after"]) == (
        429,
        refused.body,
        "3",
    )


@pytest.mark.parametrize("messages", [asked(), long_chat()])
def test_a_stream_passes_as_it_arrives_and_ends_with_its_reader(server, proxy, messages):
    seen, ended = threading.Event(), threading.Event()

    def body():
        try:
            yield sse(delta(content="first"))
            seen.wait(10)
            for _ in range(1_000):
                yield ended.wait(0.01) or sse(delta(content="more"))
        except GeneratorExit:
            ended.set()

    server.say(Raw(body(), content_type="text/event-stream"))
    request = {"model": "m", "messages": messages, "stream": True}
    with httpx2.stream("POST", f"{proxy}/v1/chat/completions", json=request) as response:
        assert next(response.iter_text()) == sse(delta(content="first"))
    seen.set()
    assert ended.wait(5)


def test_one_caller_cannot_recall_another_s_text(server, proxy):
    post(proxy, long_chat("SECRET_1"), key="alice")
    server.say(Reply(calls=[("recall", {"query": "the code"})]))
    post(proxy, long_chat(), key="mallory")
    assert "the code is nothing" in server.requests[-1]["messages"][-1]["content"]
    assert b"SECRET_1" not in b"".join(server.bodies[1:])


def test_an_unknown_window_is_learned_from_the_upstream(server, serve):
    server.window, proxy = 2_000, serve(upstream=server.url)
    assert [post(proxy, long_chat()).status_code for _ in "ab"] == [200, 200]
    assert server.refusals == ["overflow"]


def test_its_own_failures_are_clear(server, serve, proxy):
    too_much = post(proxy, [{"role": "system", "content": "rule " * 3_000}, *asked()])
    too_deep = httpx2.post(f"{proxy}/v1/messages", content=b'{"messages":' + b"[" * 10**6)
    unreachable = post(serve(upstream="http://127.0.0.1:1/v1?key=SECRET"), asked())
    assert [r.status_code for r in (too_much, too_deep, unreachable)] == [400, 400, 502]
    assert "system text" in too_much.json()["error"]["message"]
    assert "SECRET" not in unreachable.text
    assert server.requests == []


@SDKS
@STREAMS
def test_counts_that_prove_too_low_are_corrected(server, serve, turn, stream):
    server.inflation = 2
    server.say(*(Reply(calls=[call(n)]) for n in range(40)))
    turn(serve(upstream=server.url, budget=4_000), "k", asked(), weather, stream=stream)
    assert 3_000 < max(server.sizes) <= 4_000


def test_a_request_that_fails_for_good_leaves_the_next_one_whole(server, serve):
    proxy = serve(upstream=server.url)
    server.respond = lambda request: error(413, "Payload too large")
    assert post(proxy, long_chat()).status_code == 413
    server.say("ok")
    post(proxy, long_chat())
    assert server.requests[-1]["messages"] == long_chat()


def test_a_request_that_cannot_fit_is_refused_each_time(proxy):
    messages = [{"role": "system", "content": "rule " * 7_500}, *long_chat()[:3]]
    assert [post(proxy, messages).status_code for _ in range(2)] == [400, 400]


@pytest.mark.filterwarnings("ignore:.*read 600 of")
def test_silent_truncation_is_noticed(server, serve):
    proxy, chat = serve(upstream=server.url, budget=5_000), long_chat()
    server.say(Reply("Hm.", usage={"prompt_tokens": 600}))
    post(proxy, chat)
    post(proxy, [*chat, {"role": "assistant", "content": "Hm."}, *asked()])
    assert server.sizes[1] <= 600 < server.sizes[0]
