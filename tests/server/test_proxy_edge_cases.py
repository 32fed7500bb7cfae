"""The proxy with clients and upstreams that are legal, but not the usual ones."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest
from checks import DATA
from servers import Raw, Reply, delta, error, stream

CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
SSE = "text/event-stream"
RECALL = ("recall", {"query": "Point 3"})
MARK = {"type": "ephemeral", "ttl": "1h"}
RECORDINGS = [path for path in sorted((DATA / "wire").glob("*.json")) if "respons" not in path.name]


def chat(length=41):
    said = (f"Point {n}: " + "and so on " * 30 for n in range(length))
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]


def request(length=41, **fields):
    return {"model": "gpt-4.1", "max_tokens": 50, "messages": chat(length), **fields}


def streamed(url, path, length=41):
    """The reply, as the official SDK puts it together."""
    if path == CHAT:
        with (
            openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as client,
            client.chat.completions.stream(**request(length)) as events,
        ):
            return events.get_final_completion().choices[0].message
    with (
        anthropic.Anthropic(base_url=url, api_key="k", max_retries=0) as client,
        client.messages.stream(**request(length)) as events,
    ):
        return events.get_final_message()


def called(name, id, index=0):
    return {"index": index, "id": id, "function": {"name": name, "arguments": "{}"}}


def chunks_of(response):
    return [json.loads(line[5:]) for line in response.text.splitlines() if line[6:7] == "{"]


def cut_off(start):
    yield start
    raise ConnectionError


@pytest.fixture
def proxy(serve, server):
    return serve(upstream=server.url, budget=1_500)


@pytest.mark.skipif(not RECORDINGS, reason="no recorded data")
@pytest.mark.filterwarnings("ignore::longthread.ContextWarning")  # some are overflow errors
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_real_replies_come_through_a_fitted_request_byte_for_byte(server, proxy, newline):
    with httpx2.Client(base_url=proxy) as client:
        for path in RECORDINGS:
            real = json.loads(path.read_text(encoding="utf-8"))
            body = real["response"].replace("\n", newline).encode()
            reads = [body[start : start + 97] for start in range(0, len(body), 97)]
            raw = Raw(reads, real["status"], real["content_type"])
            server.respond = lambda _, raw=raw: raw
            route = CHAT if real["api"] == "chat" else MESSAGES
            response = client.post(route, json=request(model=path.stem))
            assert (response.status_code, response.content) == (real["status"], body), path.name
            assert len(server.requests[-1]["messages"]) < 41


@pytest.mark.parametrize("path", [CHAT, MESSAGES])
@pytest.mark.parametrize("odd", ["data: [DONE]", "data: ", "data: ping", "data: [1]", ": hi"])
def test_events_that_are_not_the_api_s_pass_and_do_not_let_recall_out(server, proxy, path, odd):
    def respond(asked):
        reply = Reply("Done.") if len(server.requests) > 1 else Reply(calls=[RECALL])
        raw = server.render(reply, asked, 1, path.rpartition("/")[2])
        return Raw(f"{odd}\n\n{raw.body}", content_type=SSE)

    server.respond = respond
    text = httpx2.post(proxy + path, json=request(stream=True)).text
    assert text.startswith(f"{odd}\n\n")
    assert "Done" in text
    assert "recall" not in text


def test_replies_around_a_recall_make_one_message(server, proxy):
    first = delta(
        "tool_calls", role="assistant", content="Hm. ", tool_calls=[called("recall", "a")]
    )
    second = delta("stop", role="assistant", content="Done.")
    server.say(*[stream(first | {"id": "1"}, "[DONE]"), stream(second | {"id": "2"}, "[DONE]")] * 2)
    message = streamed(proxy, CHAT)
    assert (message.role, message.content) == ("assistant", "Hm. Done.")
    response = httpx2.post(proxy + CHAT, json=request(stream=True))
    assert {chunk["id"] for chunk in chunks_of(response)} == {"1"}


@pytest.mark.parametrize(
    "own", [called("mine", "b", 1), {"index": 1, "id": "b", "custom": {"name": "mine"}}]
)
def test_a_client_s_call_beside_recall_keeps_one_index(server, proxy, own):
    calls = (delta(tool_calls=[call]) for call in (called("recall", "a"), own, own))
    server.say(stream(*calls, delta("tool_calls"), "[DONE]"))
    response = httpx2.post(proxy + CHAT, json=request(stream=True))
    *choices, last = (chunk["choices"][0] for chunk in chunks_of(response))
    made = [call for choice in choices for call in choice["delta"].get("tool_calls", ())]
    assert (made, last["finish_reason"]) == ([own | {"index": 0}] * 2, "tool_calls")


def test_a_client_s_own_recall_is_left_to_it(server, proxy):
    server.say(Reply(calls=[("recall_message", RECALL[1])]), Reply(calls=[RECALL]))
    tools = [{"type": "function", "function": {"name": "recall"}}]
    (choice,) = httpx2.post(proxy + CHAT, json=request(tools=tools)).json()["choices"]
    assert [call["function"]["name"] for call in choice["message"]["tool_calls"]] == ["recall"]
    assert "Point 3" in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("path", [CHAT, MESSAGES])
def test_a_moving_cache_mark_keeps_its_lifetime_and_the_prefix(server, proxy, path):
    for length in (39, 41):
        body = request(length)
        text = {"type": "text", "text": body["messages"][-1]["content"], "cache_control": MARK}
        body["messages"][-1]["content"] = [text]
        httpx2.post(proxy + path, json=body).raise_for_status()
        assert server.requests[-1]["messages"][-1] == body["messages"][-1]
        assert server.bodies[-1].count(b"cache_control") == 1
    before, after = (sent["messages"] for sent in server.requests)
    assert after[: len(before)] == [*before[:-1], chat()[38]]


def test_only_marks_on_messages_are_moved(server, proxy):
    use = {"type": "tool_use", "id": "a", "name": "put", "input": {"n": 1, "cache_control": {}}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
    body = request(system=[{"type": "text", "text": "Be brief.", "cache_control": MARK}] * 4)
    ending = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    body["messages"] += ending
    httpx2.post(proxy + MESSAGES, json=body).raise_for_status()
    (sent,) = server.requests
    assert (sent["system"], sent["messages"][-2:]) == (body["system"], ending)
    assert "cache_control" not in sent  # a fifth mark would be refused


@pytest.mark.parametrize(
    ("path", "image"),
    [
        (CHAT, {"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}}),
        (MESSAGES, {"type": "image", "source": {"type": "url", "url": "https://example.invalid"}}),
    ],
)
def test_images_count_though_their_bytes_are_few(server, serve, path, image):
    body = request(9)
    for message in body["messages"][::2]:
        message["content"] = [{"type": "text", "text": "And this?"}, image]
    httpx2.post(serve(upstream=server.url, budget=6_000) + path, json=body).raise_for_status()
    assert server.bodies[0].count(b"example.invalid") <= 3
    assert server.requests[0]["messages"][-1] == body["messages"][-1]


def test_requests_of_one_conversation_at_once_get_the_views_they_get_alone(server, serve, proxy):
    def ask(url, length):
        return httpx2.post(url + CHAT, json=request(length)).json()["choices"][0]["message"]

    def respond(asked):
        has_recalled = asked["messages"][-1]["role"] == "tool"
        seen = [message["content"] for message in asked["messages"]]
        return json.dumps(seen) if has_recalled else Reply(calls=[RECALL])

    server.respond, lengths = respond, range(31, 51, 2)
    alone = [ask(serve(upstream=server.url, budget=1_500), length) for length in lengths[::9]]
    with ThreadPoolExecutor(10) as pool:
        together = list(pool.map(ask, [proxy] * 30, [*lengths] * 3))
    assert together == together[:10] * 3
    assert together[:10:9] == alone


def test_a_hang_up_before_the_reply_ends_the_upstream_call(server, proxy):
    gone, ended = threading.Event(), threading.Event()

    def body():
        try:
            gone.wait(10)
            for _ in range(500):
                yield ended.wait(0.01) or " "
        except GeneratorExit:
            ended.set()

    server.say(Raw(body()))
    with pytest.raises(httpx2.ReadTimeout):
        httpx2.post(proxy + CHAT, json=request(), timeout=1)
    gone.set()
    assert ended.wait(5)


@pytest.mark.parametrize("length", [1, 41])
@pytest.mark.parametrize("path", [CHAT, MESSAGES])
def test_a_stream_that_breaks_in_an_event_is_an_error_of_the_sdk(server, proxy, path, length):
    server.say(Raw(cut_off('event: message_start\ndata: {"ty'), content_type=SSE))
    with pytest.raises((openai.APIError, anthropic.APIError), match="longthread: the connection"):
        streamed(proxy, path, length)


@pytest.mark.parametrize("length", [1, 41])
def test_a_whole_reply_that_breaks_is_a_bad_gateway(server, proxy, length):
    server.say(Raw(cut_off('{"choices": [')))
    assert httpx2.post(proxy + CHAT, json=request(length)).status_code == 502


@pytest.mark.parametrize("path", [CHAT, MESSAGES])
@pytest.mark.parametrize(
    "failure", [error(529, "too busy"), Raw("<p>\ntoo busy", 503, "text/html")]
)
def test_a_failure_after_a_recall_is_an_error_of_the_sdk(server, proxy, path, failure):
    server.say(Reply("Hm. ", [RECALL]), failure)
    with pytest.raises((openai.APIError, anthropic.APIError), match="too busy"):
        streamed(proxy, path)


@pytest.mark.parametrize("role", ["system", "function"])
def test_an_overflow_that_it_cannot_mend_is_passed_back_at_once(server, serve, role):
    refusal = error(400, "The maximum context length is 500 tokens.")
    server.respond = lambda _: refusal
    messages = [*chat(1), {"role": role, "content": "rule " * 900}, *chat(1)]
    response = httpx2.post(serve(upstream=server.url) + CHAT, json=request(messages=messages))
    assert (response.status_code, response.text, len(server.requests)) == (400, refusal.body, 1)


def test_one_caller_s_window_is_not_another_s(server, serve):
    url = serve(upstream=server.url) + CHAT
    server.say(error(400, "The maximum context length is 2000 tokens."))
    for key in ("small plan", "large plan"):
        httpx2.post(url, json=request(), headers={"authorization": key}).raise_for_status()
    assert server.requests[-1] == request()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bodies_from_windows_are_fitted(server, proxy, encoding):
    body = json.dumps(request(user="Zoë"), indent=4, ensure_ascii=False).replace("\n", "\r\n")
    headers = {"content-type": f"application/json; charset={encoding.removesuffix('-sig')}"}
    httpx2.post(proxy + CHAT, content=body.encode(encoding), headers=headers).raise_for_status()
    assert server.requests[0]["user"] == "Zoë"
    assert server.headers[0]["content-type"] == "application/json"


def test_a_compressed_body_keeps_its_label(server, proxy):
    body = gzip.compress(json.dumps(request()).encode())
    httpx2.post(proxy + CHAT, content=body, headers={"content-encoding": "gzip"})
    assert (server.bodies, server.headers[0]["content-encoding"]) == ([body], "gzip")
