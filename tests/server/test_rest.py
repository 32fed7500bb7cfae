import json
import subprocess
import sys

import httpx2
import pytest

from longthread import compress

CHAT = [
    {"role": "user", "content": "Deploy the app."},
    {"role": "assistant", "content": "Sure, no problem!"},
    {"role": "user", "content": "Is it up? \ud83d"},
]
COMMAND = [sys.executable, "-m", "longthread", "serve", "--port", "0"]


def post(url, body, **headers):
    return httpx2.post(
        url, content=json.dumps(body), headers={"content-type": "application/json", **headers}
    )


def test_compress_and_batch_give_what_the_library_gives(serve):
    url, job = serve(), {"messages": CHAT, "target_ratio": 0.5}
    one = post(f"{url}/compress", job).json()
    many = post(f"{url}/compress/batch", [job, {**job, "target_ratio": 1}]).json()

    assert one["messages"] == compress(CHAT, 0.5).messages
    assert [removal["index"] for removal in one["dropped_summary"]] == [1]
    assert (many["count"], many["results"][0], many["results"][1]["messages_dropped"]) == (
        2,
        one,
        0,
    )


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/compress", {"messages": CHAT, "target_ratio": 2}, "target_ratio"),
        ("/compress", {"messages": CHAT, "ratio": 1}, "unknown field `ratio`"),
        ("/compress", {"messages": CHAT, "max_tokens": 1}, "max_tokens"),
        (
            "/compress/batch",
            [{"messages": []}, {"messages": [{"role": 1}]}],
            "conversation 1: message 0: role",
        ),
    ],
)
def test_a_bad_body_is_explained(serve, path, body, words):
    response = post(serve() + path, body)
    assert response.status_code == 422
    assert words in response.json()["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("label", ["application/json", "application/x-www-form-urlencoded"])
def test_bodies_are_read_as_curl_and_windows_send_them(serve, encoding, label):
    messages = [{"role": "user", "content": "Zoë"}]
    body = json.dumps({"messages": messages}, ensure_ascii=False).encode(encoding)
    response = httpx2.post(serve() + "/compress", content=body, headers={"content-type": label})
    assert response.json()["messages"] == messages


@pytest.mark.parametrize(
    ("body", "words"),
    [(b'{"messages":\n [}', "line 2 column 3"), ('["Zoë"]'.encode("cp1252"), "UTF-8")],
)
def test_what_is_not_json_is_explained(serve, body, words):
    headers = {"content-type": "application/json"}
    response = httpx2.post(serve() + "/compress", content=body, headers=headers)
    assert response.status_code == 400
    assert words in response.json()["error"]["message"]


def test_bodies_past_the_limits_are_refused(serve):
    url, as_json = serve() + "/compress", {"content-type": "application/json"}
    assert httpx2.post(url, content=bytes(33 * 2**20)).status_code == 413
    assert httpx2.post(url, content=(bytes(2**20) for _ in range(33))).status_code == 413
    assert httpx2.post(url, content=b"[" * 10**6, headers=as_json).status_code == 400


def test_web_pages_cannot_reach_it(serve):
    url = serve() + "/compress"
    assert post(url, {"messages": []}, origin="https://example.invalid").status_code == 403
    assert post(url, {"messages": []}, host="example.invalid").status_code == 403
    assert post(url, {"messages": []}, origin=url.removesuffix("/compress")).status_code == 200


def test_a_token_guards_all_but_health_and_stays_here(serve, server):
    url, body = serve(upstream=server.url, token="TOKEN"), {"messages": CHAT[:1]}
    assert httpx2.get(f"{url}/health").json() == {"status": "ok"}
    for path in ("/compress", "/v1/chat/completions"):
        assert post(url + path, body, **{"x-longthread-token": "wrong"}).status_code == 401
        assert post(url + path, body, **{"x-longthread-token": "TOKEN"}).status_code == 200
    assert "TOKEN" not in str(server.headers[0])


def test_the_docs_load_nothing_from_elsewhere(serve):
    assert "https://" not in httpx2.get(serve() + "/docs").raise_for_status().text


def test_schemathesis_finds_no_server_error(serve):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = ["--checks", checks, "--max-examples", "40", "--seed", "1"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", serve() + "/openapi.json", *options]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-3_000:]
    assert "Tested: 3" in run.stdout


def test_the_command_listens_on_loopback():
    with subprocess.Popen(COMMAND, stderr=subprocess.PIPE, text=True) as child:
        try:
            url = child.stderr.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            assert httpx2.get(f"{url}/health", timeout=30).status_code == 200
        finally:
            child.terminate()


def test_the_command_will_not_listen_elsewhere_without_a_token():
    run = subprocess.run(
        [*COMMAND, "--host", "0.0.0.0"], capture_output=True, text=True, timeout=60
    )
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert "LONGTHREAD_SERVER_TOKEN" in run.stderr
