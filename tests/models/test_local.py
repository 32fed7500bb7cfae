"""The embedded server, with real SmolLM2 models and a mock hub."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import httpx2
import pytest
from huggingface_hub import constants

from longthread.errors import ConfigError
from longthread.models.local import serve, smollm2
from longthread.models.local.weights import locate

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def tool(name, description, *parameters, required=True):
    schema = {
        "type": "object",
        "properties": {parameter: {"type": "string"} for parameter in parameters},
        "required": parameters if required else [],
    }
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


WEATHER = tool("get_weather", "Get the current weather in a city.", "city")
RECALL = tool("recall", "Read or search earlier messages.", "id", "query", "lines", required=False)


def connect(server):
    headers = {"Authorization": f"Bearer {server.api_key}"}
    return httpx2.Client(base_url=server.base_url, headers=headers, timeout=60, trust_env=False)


def request(question, *after, **options):
    messages = [{"role": "user", "content": question}, *after]
    return {"messages": messages, "temperature": 0, "max_tokens": 40, **options}


def ask(server, *messages, **options):
    with connect(server) as client:
        response = client.post("/chat/completions", json=request(*messages, **options))
    return response.raise_for_status().json()["choices"][0]["message"]


def python(code):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@pytest.fixture(scope="module")
def server():
    return serve(SMALL, window=1024)


@pytest.fixture(scope="module")
def tiny_file():
    return locate(TINY).path


@pytest.mark.parametrize("tools", [[], [RECALL]])
def test_a_plain_question_gets_a_plain_answer(server, tools):
    assert "Paris" in ask(server, "What is the capital of France?", tools=tools)["content"]


def test_a_tool_is_called_and_its_result_used(server):
    question = "What is the weather in Paris?"
    reply = ask(server, question, tools=[WEATHER, RECALL])
    [call] = reply["tool_calls"]
    assert call["function"]["name"] == "get_weather"
    assert json.loads(call["function"]["arguments"]) == {"city": "Paris"}

    result = {"role": "tool", "tool_call_id": call["id"], "content": "18 C, rain"}
    assert "18" in ask(server, question, reply, result, tools=[WEATHER, RECALL])["content"]


def test_a_tool_call_streams(server):
    body = request("What is the weather in Paris?", tools=[WEATHER], stream=True)
    with connect(server) as client:
        lines = client.post("/chat/completions", json=body).text.splitlines()
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    pieces = [call["function"] for delta in deltas for call in delta.get("tool_calls", [])]
    assert pieces[0]["name"] == "get_weather"
    assert json.loads("".join(piece["arguments"] for piece in pieces)) == {"city": "Paris"}
    assert not any(delta.get("content") for delta in deltas)


def test_an_overlong_prompt_is_an_error(server):
    with connect(server) as client:
        error = client.post("/chat/completions", json=request("word " * 1100)).json()["error"]
    assert (error["type"], error["n_ctx"]) == ("exceed_context_size_error", server.window)


def test_closing_the_stream_stops_generation(server):
    body = request("Count.", stream=True, ignore_eos=True, max_tokens=900)
    with connect(server) as client:
        with client.stream("POST", "/chat/completions", json=body) as response:
            next(response.iter_lines())
        # This waits its turn, and the first reply in full would take far longer.
        reply = client.post("/chat/completions", json=request("Hi", max_tokens=1), timeout=5)
    assert reply.is_success


def test_the_key_is_needed_and_not_shown(server):
    url = f"{server.base_url}/chat/completions"
    assert url.startswith("http://127.0.0.1:")
    assert httpx2.post(url, json=request("Hi"), trust_env=False).status_code == 401
    assert server.api_key not in repr(server)


def test_there_is_no_web_page(server):
    with connect(server) as client:
        assert client.get(server.base_url.removesuffix("v1")).status_code == 404


def test_threads_share_one_server_which_reports_its_real_window():
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(serve, [TINY, TINY], [500, 500])
    assert first is second
    assert first.window == 512


def test_the_window_is_at_most_the_models_own(tiny_file):
    assert serve(str(tiny_file), window=100_000) is serve(str(tiny_file))
    assert serve(str(tiny_file)).window == 8192


def test_a_dead_server_is_replaced():
    dead = serve(TINY, window=256)
    dead._process.kill()
    dead._process.wait()
    assert ask(serve(TINY, window=256), "Hi", max_tokens=2)["content"]


@pytest.mark.skipif(sys.platform == "win32", reason="uses process groups")
def test_it_is_silent_survives_ctrl_c_and_exits(tiny_file):
    code = f"""
import httpx2, os, signal, time
from longthread.models.local import serve
server = serve({str(tiny_file)!r}, 256)
try:
    os.killpg(0, signal.SIGINT)
    time.sleep(30)
except KeyboardInterrupt:
    print(httpx2.get(server.base_url + "/health", trust_env=False).status_code)
"""
    with python(code) as program:
        assert program.communicate(timeout=25) == ("200\n", "")
    assert program.returncode == 0


def test_the_server_ends_when_its_parent_is_killed(tiny_file):
    code = f"""
import os
from longthread.models.local import serve
print(serve({str(tiny_file)!r}, 256).base_url, flush=True)
os._exit(1)
"""
    with python(code) as program:
        url = program.communicate(timeout=25)[0].strip()
    with pytest.raises(httpx2.TransportError):
        for _ in range(50):
            httpx2.get(f"{url}/health", trust_env=False)
            time.sleep(0.1)


def test_importing_is_cheap():
    with python("import sys, longthread.models.local; print(*sys.modules)") as program:
        modules = program.communicate()[0].split()
    assert "longthread.models.local" in modules
    assert {"gguf", "huggingface_hub", "numpy", "xllamacpp"}.isdisjoint(modules)


def test_racing_processes_convert_once(tiny_file, tmp_path, monkeypatch):
    monkeypatch.setenv("LONGTHREAD_CACHE", str(tmp_path))
    code = f"from longthread.models.local.weights import locate; locate({TINY!r})"
    with python(code) as first, python(code) as second:
        progress = first.communicate()[1] + second.communicate()[1]
    assert progress.count("Converting") == 1
    assert [file.stat().st_size for file in tmp_path.rglob("*.gguf")] == [tiny_file.stat().st_size]


def test_a_failed_conversion_leaves_no_model(tmp_path, monkeypatch):
    def fill_the_disk(folder, target):
        target.write_bytes(b"GGUF")
        raise OSError("No space left on device")

    monkeypatch.setenv("LONGTHREAD_CACHE", str(tmp_path))
    monkeypatch.setattr(smollm2, "convert", fill_the_disk)
    with pytest.raises(ConfigError, match="No space left"):
        serve(TINY)
    assert {file.suffix for file in (tmp_path / "models").iterdir()} <= {".lock"}


@pytest.mark.parametrize("name", ["", "gone.gguf", "models/gone.gguf", "/no/such/file.gguf"])
def test_a_missing_file_is_refused(name):
    with pytest.raises(ConfigError, match="neither an existing file nor a repository"):
        serve(name)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ConfigError, match="xllamacpp is not installed: run pip install"):
        serve(TINY)


def test_a_window_must_be_positive():
    with pytest.raises(ConfigError, match="window must be"):
        serve(TINY, window=0)


@pytest.mark.parametrize(
    ("size", "cause"), [(2, "not a GGUF"), (40, "damaged"), (5_000_000, "corrupted or incomplete")]
)
def test_a_truncated_file_is_refused(tiny_file, tmp_path, size, cause):
    path = tmp_path / "model.gguf"
    with tiny_file.open("rb") as file:
        path.write_bytes(file.read(size))
    with pytest.raises(ConfigError, match=cause):
        serve(str(path))


def test_an_unknown_architecture_is_named(tmp_path, capfd):
    path = tmp_path / "model.gguf"
    with closing(gguf.GGUFWriter(path, "abacus")) as writer:
        writer.add_tags(["fields before", "the context length"])
        writer.add_context_length(512)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
    with pytest.raises(ConfigError, match="unknown model architecture: 'abacus'"):
        serve(str(path))
    assert capfd.readouterr() == ("", "")


REPOSITORIES = {
    "acme/chat": [
        "chat-BF16.gguf",
        "chat-F16.gguf",
        "chat-q4_k_m.gguf",
        "mmproj-F16.gguf",
        "big/chat-Q8_0-00001-of-00002.gguf",
        "big/chat-Q8_0-00002-of-00002.gguf",
    ],
    "acme/single": ["README.md", "model.gguf"],
    "acme/plain": ["model.safetensors"],
}


class Hub(BaseHTTPRequestHandler):
    """Serves `REPOSITORIES`. Each file holds its own name."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.paths.append(self.path)
        owner, name, action, _, *rest = self.path.removeprefix("/api/models")[1:].split("/")
        files = REPOSITORIES.get(f"{owner}/{name}", [])
        listing = [{"type": "file", "path": file, "size": len(file), "oid": "0"} for file in files]
        body = (json.dumps(listing or {}) if action == "tree" else "/".join(rest)).encode()
        self.send_response(200 if files else 404)
        if not files:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", body[-40:].hex())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.paths = []
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("LONGTHREAD_CACHE", str(tmp_path / "cache"))
        yield hub
        hub.shutdown()


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("acme/chat", "chat-q4_k_m.gguf"),
        ("acme/chat:f16", "chat-F16.gguf"),
        ("acme/chat/chat-BF16.gguf", "chat-BF16.gguf"),
        ("acme/single", "model.gguf"),
    ],
)
def test_a_repository_is_fetched_once(hub, name, file):
    weights = locate(name)
    assert (weights.path.read_text(), weights.template) == (file, "")
    assert all("acme/" in path for path in hub.paths)  # No telemetry.
    hub.paths.clear()
    assert locate(name) == weights
    assert not hub.paths


def test_every_part_of_a_split_model_is_fetched(hub):
    path = locate("acme/chat:Q8_0").path
    assert path.name == "chat-Q8_0-00001-of-00002.gguf"
    assert path.with_name("chat-Q8_0-00002-of-00002.gguf").exists()


def test_a_file_removed_from_the_hubs_cache_is_fetched_again(hub):
    locate("acme/single").path.unlink()
    assert locate("acme/single").path.exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("acme/unknown", "No repository acme/unknown"),
        ("acme/plain", "no GGUF files"),
        ("acme/chat:Q2_K", "has no Q2_K; name one of: .*chat-F16.gguf"),
    ],
)
def test_a_bad_repository_is_refused(hub, name, cause):
    with pytest.raises(ConfigError, match=cause):
        serve(name)


@pytest.mark.parametrize("name", ["acme/chat", TINY])
def test_no_network_is_one_line(hub, name, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)  # The client waits between retries.
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ConfigError, match=r"\ACannot download .*refused.*\Z"):
        serve(name)
