"""`longthread chat`, as a user runs it: a real process, on pipes or on a terminal."""

import io
import json
import os
import re
import select
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from rich.console import Console
from servers import Raw, Reply, delta, error, sse

from longthread.cli.chat import markdown
from longthread.cli.chat.agent_setup import LOCAL_MODEL, open_agent, open_thread
from longthread.models.providers import DEFAULT_MODELS, PROVIDERS
from longthread.tokens import list_price

CHAT = [sys.executable, "-m", "longthread", "chat"]
HOSTILE = "[bold]a[/bold] \x1b]0;title\x07 \x9b2J <http://x/%1B%5B2J> Vec<T> end"


@pytest.fixture
def openai(server, monkeypatch):
    server.apis = {"chat"}
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    return server


def chat(*args, piped=b""):
    done = subprocess.run([*CHAT, *args], input=piped, capture_output=True, timeout=60)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def said(server):
    return [message["content"] for message in server.requests[-1]["messages"]]


def stalling(text, until):
    def body():
        yield sse(delta(content=text))
        until.wait(30)
        yield sse(delta("stop", content="more"), "[DONE]")

    return Raw(body(), content_type="text/event-stream")


class Terminal:
    def __init__(self, *args):
        pty = pytest.importorskip("pty")
        self.fd, child = pty.openpty()
        env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "LINES": "24"}
        # Ctrl-C reaches only a process that has this as its controlling terminal.
        login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self.process = subprocess.Popen(
            [sys.executable, "-c", login, *CHAT, *args], stdin=child, env=env
        )
        self.child, self.seen, self.unread = child, b"", 0

    def expect(self, text):
        deadline = time.monotonic() + 30
        while (found := self.seen.find(text.encode(), self.unread)) < 0:
            assert time.monotonic() < deadline, f"no {text!r} in {self.seen[self.unread :]!r}"
            if select.select([self.fd], [], [], 0.1)[0]:
                self.seen += os.read(self.fd, 65536)
        self.unread = found + len(text.encode())

    def press(self, keys):
        os.write(self.fd, keys.encode())

    def enter(self, keys):
        self.expect("\x1b[?2004h")  # the prompt switches on bracketed paste
        self.press(keys)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)
        os.close(self.child)


def test_version():
    done = subprocess.run([*CHAT[:-1], "--version"], capture_output=True, text=True)
    assert re.fullmatch(r"longthread \d\S+\n", done.stdout)


def test_a_pipe_gets_the_answer_alone(openai):
    openai.say(Reply(thinking="Let me look.", calls=[("recall", {"query": "x"})]), "**Yes**\a 好")
    options = "--system", "Be brief", "--reasoning", "high", "--budget", "5000"
    status, out, err = chat("-p", "Is it?", *options, piped="café".encode("utf-16"))
    assert (status, out) == (0, "**Yes** 好\n")
    assert said(openai)[:2] == ["Be brief", "Is it?\n\ncafé"]
    assert openai.requests[0]["model"] == DEFAULT_MODELS["openai"]
    assert openai.requests[0]["reasoning_effort"] == "high"
    assert err.startswith('Let me look.\n→ recall {"query": "x"}\n← ')
    assert re.search(r"\d+ / 5,000 tokens · \d+ in, 10 out · \$0\.\d{4}\n$", err)


@pytest.mark.parametrize(
    ("piped", "text"), [(b"\xef\xbb\xbfhi", "hi"), (b"caf\xe9 noir", "caf\ufffd noir")]
)
def test_piped_input_is_the_prompt(openai, piped, text):
    assert chat(piped=piped)[:2] == (0, "ok\n")
    assert said(openai) == [text]


def test_an_explicit_address_gets_only_its_own_key(openai, monkeypatch):
    chat("-p", "hi", "--base-url", openai.url, "--model", "openai/m")
    monkeypatch.setenv("LONGTHREAD_API_KEY", "own")
    chat("-p", "hi", "--base-url", openai.url, "--model", "openai/m")
    assert [headers["authorization"] for headers in openai.headers] == [None, "Bearer own"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ((), "nothing to answer"),
        (("-p", "hi", "--base-url", "http://127.0.0.1:1"), "needs --model"),
        (("-p", "hi"), "bad key"),
    ],
)
def test_an_error_is_one_line(openai, args, words):
    openai.say(error(401, "bad\nkey\x1b[2J"))
    status, out, err = chat(*args)
    assert (status, out) == (1, "")
    assert re.fullmatch(rf"Error: .*{words}.*\n", err)


def test_warnings_are_plain_lines(openai):
    openai.say(Reply("ok", finish="length"))
    status, _, err = chat("--budget", "1000", piped=b"many words here\n" * 2000)
    assert status == 0
    assert len(re.findall(r"^Warning: ", err, re.MULTILINE)) == 2
    assert "ContextWarning" not in err


def test_a_closed_pipe_ends_quietly(openai):
    closed = threading.Event()
    openai.say(stalling("first", closed))
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CHAT, "-p", "hi"], **pipes) as process:
        assert process.stdout.read(5) == b"first"
        process.stdout.close()
        closed.set()
        assert process.stderr.read() == b""


def test_the_chat_outlives_ctrl_c_and_errors(openai):
    ended = threading.Event()
    openai.say(stalling("Once upon", ended), error(400, "refused"), HOSTILE)
    with Terminal() as terminal:
        terminal.enter("\x1b[200~two\rlines\x1b[201~\r")
        terminal.expect("Once upon")
        terminal.press("\x03")
        terminal.expect("Stopped.")
        ended.set()
        terminal.enter("again\r")
        terminal.expect("refused")
        terminal.enter("\x1b[A\r")
        terminal.expect("tokens")
        terminal.enter("\x04")
        assert terminal.process.wait(30) == 0
    assert said(openai) == ["two\nlines", "Once upon", "again"]
    assert b"[bold]a[/bold]" in terminal.seen
    assert b"Vec<T>" in terminal.seen
    assert not re.search(rb"\x1b\]|\x07|\xc2\x9b|\x1b\[2J", terminal.seen)


def test_a_compaction_is_announced_and_has_the_models_note(openai):
    openai.respond = lambda request: "Some more words. " * 100
    with Terminal("--budget", "1500") as terminal:
        for turn in range(5):
            terminal.enter(f"question {turn}\r")
            terminal.expect("1,500 tokens")
        terminal.enter("/exit\r")
        assert terminal.process.wait(30) == 0
    assert b"Compacted" in terminal.seen
    assert any("Write a note" in request["messages"][-1]["content"] for request in openai.requests)


@pytest.mark.parametrize(
    ("env", "model", "words"),
    [
        ("", LOCAL_MODEL, "No provider's key"),
        ("BASE_URL=http://127.0.0.1:1\nAPI_KEY=k", LOCAL_MODEL, "BASE_URL is set"),
        ("XAI_API_KEY=k\nGROQ_API_KEY=k", f"groq/{DEFAULT_MODELS['groq']}", ""),
        ("XAI_API_KEY=k\nLONGTHREAD_CHAT_MODEL=ollama/m", "ollama/m", ""),
    ],
)
def test_the_configured_provider(tmp_path, env, model, words):
    (tmp_path / ".env").write_text(env)
    notes = []
    agent = open_agent(None, None, None, notes.append)
    assert f"{agent.model.provider}/{agent.model.name}" == model
    assert [words in note for note in notes] == [True] * bool(words)
    assert open_thread(agent, None, None, None).compression_prompt == model.startswith("groq")


def test_each_hosted_provider_has_a_listed_default():
    for name, provider in PROVIDERS.items():
        if not provider.self_hosted:
            assert list_price(name, DEFAULT_MODELS[name], time.time(), input_tokens=1000)


def streamed(text, step):
    stream, lines = markdown.MarkdownStream(Console(file=io.StringIO(), width=60)), []
    for start in range(0, len(text), step):
        stream.add(text[start : start + step])
        lines += stream.take_finished()
    return [line.plain for line in lines + stream.take_rest()]


def test_markdown_is_the_same_however_it_is_split():
    text = (
        "Title\n=====\nOne\ntwo\n\n1. a\n\n1. b\n   ```\n   x\n\n   y\n   ```\n\n"
        "```python\nif x:\n\n    # no heading\n```\n| a | b |\n|---|---|\n| 1 | 2 |\n\n> q\n\nEnd"
    )
    whole = streamed(text, len(text))
    assert {"One", "two", " 2 b", "    # no heading", "End"} <= set(whole)
    assert streamed(text, 1) == streamed(text, 7) == whole


@pytest.mark.parametrize(
    ("start", "unit"), [("", "A line.\n\n"), ("```\n", "code\n"), ("", "a b\n")]
)
def test_markdown_costs_linear_work(monkeypatch, start, unit):
    parsed, parse = [], markdown._BLOCK_PARSER.parse
    monkeypatch.setattr(
        markdown._BLOCK_PARSER, "parse", lambda text: parsed.append(len(text)) or parse(text)
    )
    text = start + unit * 500
    assert streamed(text, 4).count(unit.strip()) == 500
    assert sum(parsed) < 40 * len(text)


@pytest.fixture
def mcp():
    entry = {
        "command": sys.executable,
        "args": [str(Path(__file__).parents[1] / "support" / "mcp_server.py")],
    }
    entry["args"].append("stdio")
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
    return "--mcp", "mcp.json"


def noting(*texts):
    return Reply(calls=[("s_note", {"text": text}) for text in texts])


def test_without_a_terminal_tools_need_yes(openai, mcp):
    openai.say(Reply(calls=[("s_pid", {})]), "Done")
    status, _, err = chat("-p", "Go", *mcp)
    assert (status, openai.requests) == (1, [])
    assert "needs --yes" in err
    status, out, err = chat("-p", "Go", *mcp, "--yes")
    assert (status, out) == (0, "Done\n")
    assert re.fullmatch(r"Starting .*\n→ s_pid {}\n← \d+\n.* tokens .*\n", err)


def test_each_call_waits_for_approval(openai, mcp):
    long = "x" * 300 + "  \u202eend"
    openai.say(noting(long, "1", "2"), noting("3"), noting("4"), noting("5"), "Done")
    with Terminal(*mcp) as terminal:
        terminal.enter("Go\ry\r")  # typed ahead, so it must not approve anything
        terminal.expect("x" * 300 + "  \\u202eend")
        terminal.enter("\r")
        for text, keys in [("1", "y\r"), ("2", "too risky\r"), ("3", "\x03")]:
            terminal.expect(f'  "text": "{text}"')
            terminal.enter(keys)
        terminal.expect("Stopped.")
        terminal.enter("Again\r")
        terminal.expect('  "text": "4"')
        terminal.enter("a\r")
        terminal.expect("Done")
        terminal.enter("\x04")
        assert terminal.process.wait(30) == 0
    assert Path("notes").read_text() == "145"
    assert "declined this call. too risky" in said(openai)[5]
    assert openai.refusals == []
