"""`longthread compress`, and the reader of saved conversations."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from longthread import compress
from longthread.cli import app

CALL = {"id": "c1", "type": "function", "function": {"name": "logs", "arguments": "{}"}}
LOGS = "\n".join(f"worker {n} served page {n * 7} in time" for n in range(200))
OPENAI = [
    {"role": "system", "content": "You release software."},
    {"role": "user", "content": "Ship 2.1 to Zürich, 谢谢."},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": LOGS, "tool_call_id": "c1"},
    {"role": "assistant", "content": "Sure, no problem!"},
    {"role": "user", "content": "How is it going?", "mine": 1},
]
ANTHROPIC = {
    "model": "claude-sonnet-4-5",
    "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    "messages": [
        {"role": "user", "content": "Ship 2.1."},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": c, "name": c, "input": {}} for c in "ab"],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": LOGS},
                {"type": "tool_result", "tool_use_id": "b", "content": "healthy"},
            ],
        },
        {"role": "assistant", "content": "Sure, no problem!"},
        {"role": "user", "content": "How is it going?"},
    ],
    "tools": [{"name": "a", "input_schema": {"type": "object"}}],
    "temperature": 0.2,
}


def run(*args, piped=OPENAI):
    data = piped if isinstance(piped, str | bytes) else json.dumps(piped)
    return CliRunner().invoke(app, ["compress", *args], input=data, catch_exceptions=False)


def as_lines(messages):
    return "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in messages)


def test_the_transcript_and_the_statistics_go_down_different_pipes():
    done = subprocess.run(
        [sys.executable, "-m", "longthread", "compress"],
        input=json.dumps(OPENAI).encode(),
        capture_output=True,
        env={**os.environ, "PYTHONIOENCODING": "cp1252"},
        timeout=60,
    )
    assert done.stdout.decode() == compress(OPENAI).compressed + "\n"
    assert b"1 noise" in done.stderr
    assert (run("-f", "compact").stdout, run("-f", "compact").stderr) == (done.stdout.decode(), "")
    assert run("-s").stdout.splitlines() == done.stderr.decode().splitlines()


@pytest.mark.parametrize(
    ("args", "options"),
    [
        (["-r", "0.9"], {"target_ratio": 0.9}),
        (["--budget", "200"], {"max_tokens": 200}),
        (["-r", "0.5", "--no-summarize"], {"target_ratio": 0.5, "summarize_long": False}),
        (["-r", "1", "--no-dedup"], {"target_ratio": 1, "dedup": False}),
    ],
)
def test_options_are_those_of_the_function(args, options):
    again = {"role": "assistant", "content": "The rollout is under way in all of the regions."}
    messages = [*OPENAI, again, OPENAI[1], again]
    written = json.loads(run("-f", "messages", *args, piped=messages).stdout)
    assert written == compress(messages, **options).messages


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_json_lines_from_windows_come_back_as_json_lines(encoding):
    Path("chat.jsonl").write_bytes(as_lines(OPENAI).replace("\n", "\r\n\r\n").encode(encoding))
    assert run("-i", "chat.jsonl", "-r", "1", "-f", "messages").stdout == as_lines(OPENAI)


@pytest.mark.parametrize("body", [ANTHROPIC, {"model": "gpt-4.1", "messages": OPENAI, "n": 1}])
def test_a_request_body_keeps_its_other_fields(body):
    assert json.loads(run("-f", "messages", "-r", "1", piped=body).stdout) == body
    smaller = json.loads(run("-f", "messages", "--budget", "200", piped=body).stdout)
    assert list(smaller) == list(body)
    assert smaller | {"messages": []} == body | {"messages": []}
    assert smaller["messages"][0] == body["messages"][0]
    assert LOGS not in json.dumps(smaller).replace("\\n", "\n")


def test_json_reports_removals_by_their_index_in_the_file():
    result = json.loads(run("--json", "--stats-only", piped=ANTHROPIC).stdout)
    assert (3, "noise") in [(r["index"], r["reason"]) for r in result["dropped_summary"]]
    assert "compressed" not in result
    assert "[system] Be brief." in json.loads(run("-j", piped=ANTHROPIC).stdout)["compressed"]


@pytest.mark.parametrize("args", [[], ["-f", "messages"], ["-j"]])
def test_text_cannot_drive_the_terminal(args):
    shown = run(*args, piped=[{"role": "user", "content": "a\x1b]0;x\x07\x9b2J\ud800b"}]).stdout
    assert "2J\ufffdb" in shown
    assert not {"\x1b", "\x07", "\x9b"} & set(shown)


@pytest.mark.parametrize(
    ("args", "piped", "cause"),
    [
        ([], "", "standard input: it holds no messages"),
        ([], '[{"role": "user",\n "content": }]', "line 2, column 13: not JSON"),
        ([], as_lines(OPENAI[:2]) + '\n{"role": "bot"}', "line 4, message 2: role must be"),
        ([], as_lines([ANTHROPIC, ANTHROPIC]), "line 2: more follows the conversation"),
        ([], as_lines(OPENAI[:1]).encode() + b'{"content": "\xfc"}', "line 2: it is not utf-8"),
        ([], "[" * 100_000, "nested too deep"),
        ([], {"input": OPENAI}, "an object with such an array in 'messages'"),
        ([], [{"role": "user", "parts": [{"text": "Hi"}]}], "message 0: content is missing"),
        ([], [{"role": "user", "content": [{"type": "input_text"}]}], "the Responses format"),
        ([], ANTHROPIC | {"system": 3}, "system must be text"),
        (["--from", "openai"], ANTHROPIC, "message 1: content has tool blocks"),
        (["missing.json"], "", "missing.json: No such file"),
        (["-r", "30"], OPENAI, "--ratio must be a number that is above 0 and at most 1"),
        (["--budget", "3"], OPENAI, "3"),
        (["--min-confidence", "0.99"], OPENAI, "below 0.99"),
        (["-j", "-f", "messages"], OPENAI, "does not go with"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_failure_is_one_line_and_writes_nothing(args, piped, cause):
    done = run(*args, "-o", "out", piped=piped)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr
    assert not Path("out").exists()


def test_an_oversized_file_is_refused():
    with Path("huge.json").open("wb") as file:
        file.truncate(2**30)
    assert "larger than 128 MiB" in run("huge.json").stderr


def test_the_output_is_private_and_never_the_input():
    Path("chat.json").write_text(json.dumps(OPENAI))
    assert "is the input" in run("chat.json", "-o", "./chat.json").stderr
    assert json.loads(Path("chat.json").read_text()) == OPENAI
    Path("out.json").touch(0o644)
    assert run("chat.json", "-f", "messages", "-o", "out.json").stdout == ""
    assert json.loads(Path("out.json").read_bytes()) == compress(OPENAI).messages
    assert os.name == "nt" or Path("out.json").stat().st_mode & 0o777 == 0o600
