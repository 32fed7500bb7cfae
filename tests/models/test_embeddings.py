import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import HfApi, try_to_load_from_cache
from servers import Raw, error

from longthread import (
    AuthenticationError,
    ConfigError,
    ContextOverflowError,
    MessageError,
    ModelError,
    Vector,
)


@pytest.fixture
def remote(server):
    """Makes a Vector whose server embeds the text "7" as [7, 3, 4], and lists them backwards."""

    def answer(request, *_):
        server.requests.append(request)
        if refusal := server.script.popleft() if server.script else server.refuse(request):
            return refusal
        rows = [[float(text.split()[0]), 3, 4] for text in request["input"]]
        if request.get("encoding_format") == "base64":
            rows = [base64.b64encode(np.array(row, "<f4")).decode() for row in rows]
        data = [{"index": index, "embedding": row} for index, row in enumerate(rows)]
        return Raw(json.dumps({"data": data[::-1]}))

    server.answer, server.refuse = answer, lambda request: None
    return lambda **settings: Vector("embedder", base_url=server.url, **settings)


def numbers(count):
    return [str(n) for n in range(count)]


def test_a_text_gives_a_vector_and_a_list_gives_rows(remote, server):
    vector = remote(api_key="secret")
    assert vector.vector("7").tolist() == [7, 3, 4]
    assert vector.vector(iter(["7"])).tolist() == [[7, 3, 4]]
    assert len(vector.vector([])) == 0
    assert server.paths == ["/v1/embeddings"] * 2
    assert server.headers[0]["authorization"] == "Bearer secret"


async def test_dim_is_requested_and_cut_before_normalising(remote, server):
    vector = remote(dim=2, normalized=True)
    assert await vector.avector("4") == pytest.approx([0.8, 0.6])
    assert server.requests[0]["dimensions"] == 2
    assert (vector.name, remote().name) == ("embedder@2", "embedder")
    assert remote(dim=1, normalized=True).vector("0").tolist() == [0]
    with pytest.raises(ConfigError, match="only 3"):
        remote(dim=4).vector("1")


def test_batches_keep_to_the_limits_and_the_order(remote, server):
    texts = numbers(3_000) + [f"{n} {'x' * 20_000}" for n in range(3_000, 3_040)]
    assert remote().vector(texts)[:, 0].tolist() == list(range(3_040))
    assert all(len("".join(request["input"])) <= 300_000 for request in server.requests)
    assert len(server.requests) < 12


def test_a_smaller_limit_is_found_once(remote, server):
    server.refuse = lambda r: len(r["input"]) > 10 and error(400, "batch size is over 10")
    vector = remote()
    assert vector.vector(numbers(40))[:, 0].tolist() == list(range(40))
    server.requests.clear()
    vector.vector(numbers(40))
    assert len(server.requests) == 4


def test_a_text_that_is_too_long_is_named_and_lowers_no_limit(remote, server):
    server.refuse = lambda r: "5" in r["input"] and error(400, "maximum context length is 8192")
    vector = remote()
    with pytest.raises(ContextOverflowError, match="text 5: maximum"):
        vector.vector(numbers(9))
    vector.vector(numbers(5))
    assert len(server.requests[-1]["input"]) == 5


@pytest.mark.parametrize("field", ["dimensions", "encoding_format"])
def test_a_field_that_the_server_refuses_is_dropped(remote, server, field):
    server.refuse = lambda request: field in request and error(400, f"{field} is not supported")
    assert remote(dim=2).vector("7").tolist() == [7, 3]


def test_passing_failures_are_retried_and_keys_never_shown(remote, server):
    server.say(error(429, "wait", {"retry-after-ms": "1"}), error(401, "bad key sk-secret"))
    with pytest.raises(AuthenticationError, match=r"^embedder: bad key \[key\] \(HTTP 401\)$"):
        remote(api_key="sk-secret").vector("1")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("<html>", "is the URL right"),
        ('{"data": [{"embedding": [1]}]}', "1 vectors came back for 2"),
        ('{"data": [{"embedding": [1]}, {"embedding": [1, 2]}]}', "differ in length"),
        ('{"data": [{"embedding": [1]}, {"embedding": "AADAfw=="}]}', "not finite"),
        ('{"error": {"message": "no such model", "code": 404}}', "no such model"),
    ],
)
def test_a_wrong_reply_is_an_error(remote, server, body, words):
    server.say(Raw(body))
    with pytest.raises(ModelError, match=words):
        remote().vector(["1", "2"])


def test_bad_input_is_named(tmp_path):
    with pytest.raises(MessageError, match="text 1 must be a string, not NoneType"):
        Vector().vector(["a", None])
    with pytest.raises(ConfigError, match="dim must be"):
        Vector(dim=0)
    with pytest.raises(ConfigError, match="takes no provider, api_key"):
        Vector(api_key="key")
    with pytest.raises(ConfigError, match=r"cannot load tokenizer\.json"):
        Vector(f"local/{tmp_path}").vector("a")


def test_the_local_model_ranks_by_meaning():
    vector = Vector(normalized=True)
    texts = ["The invoice is overdue.", "My puppy chewed a shoe.", "", "\ud83d", "word " * 10**6]
    rows = vector.vector(texts)
    assert (rows.shape, rows.dtype) == ((5, 384), np.float32)
    assert (rows @ vector.vector("Do I have a dog?")).argmax() == 1
    assert np.array_equal(rows[1], vector.vector(texts[1]))


def test_a_downloaded_model_needs_no_network(monkeypatch):
    first = Vector().vector("hello")
    monkeypatch.delattr(HfApi, "list_repo_files")
    assert np.array_equal(Vector().vector("hello"), first)


def test_a_folder_says_how_to_pool_and_where_to_cut(tmp_path):
    mean = Vector().vector("one two")
    cached = Path(try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "tokenizer.json")).parent
    for folder in ("1_Pooling", "onnx"):
        (tmp_path / folder).mkdir()
    shutil.copy(cached / "tokenizer.json", tmp_path)
    shutil.copy(cached / "onnx/model_quantized.onnx", tmp_path / "onnx/model.onnx")
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    short, long = Vector("local/.").vector(["one two", "one two three"])
    assert np.array_equal(short, long)
    assert not np.allclose(short, mean, atol=0.01)
