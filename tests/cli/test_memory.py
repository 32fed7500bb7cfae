"""`longthread memory`, and the chat's use of it, as real processes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from checks import transcript

from longthread import Memory

FACT, QUESTION = "My parrot is called Zebulon", "What is my parrot called?"


@pytest.fixture(autouse=True)
def openai(server, monkeypatch):
    server.apis = {"chat"}
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")


def run(*args, start=("-m", "longthread")):
    done = subprocess.run(
        [sys.executable, *start, *args], input="", capture_output=True, text=True, timeout=60
    )
    return done.returncode, done.stdout, done.stderr


def recalls(server, *args):
    assert run("chat", "-p", QUESTION, *args)[0] == 0
    return "Zebulon" in transcript(server.requests[-1]["messages"])


def test_chats_remember_by_user_and_folder(server):
    run("chat", "first", "-p", FACT, "--user", "ada", "--folder", "mine")
    assert recalls(server, "--user", "ada", "--folder", "mine")
    assert not recalls(server, "--user", "bob", "--folder", "mine")
    assert not recalls(server, "--user", "ada")
    assert not recalls(server, "second", "--user", "ada", "--folder", "mine", "--no-memory")
    assert "first" in run("sessions", "--folder", "mine")[1]


def test_the_chat_takes_a_configuration_file(server):
    settings = {"chat_model": "openai/m", "chat_temperature": 0.2}
    Path("c.json").write_text(json.dumps({**settings, "prompt_values": {"chat": {"en": "Rhyme."}}}))
    run("chat", "-p", "Hi", "--config-file", "c.json")
    (request,) = server.requests
    assert (request["model"], request["temperature"]) == ("m", 0.2)
    assert request["messages"][0] == {"role": "system", "content": "Rhyme."}

    Path("c.json").write_text('{"usr": "ada"}')
    code, _, error = run("chat", "-p", "Hi", "--config-file", "c.json")
    assert (code, error.count("\n")) == (1, 1)
    assert "did you mean user?" in error


def test_without_the_extra_the_chat_says_so_and_goes_on():
    bare = (
        "import sys; sys.modules.update(onnxruntime=None, Stemmer=None)\n"
        "from longthread.cli import app; app()"
    )
    code, reply, error = run("chat", "-p", QUESTION, "--user", "ada", start=("-c", bare))
    assert (code, reply.strip()) == (0, "ok")
    assert "no long-term memory" in error


def test_list_flush_correct_and_forget(server, monkeypatch):
    monkeypatch.setenv("LONGTHREAD_USER", "ada")
    monkeypatch.setenv("LONGTHREAD_EMBEDDINGS_MODEL", "none")
    memory = Memory(user="ada")
    turn = memory.add(FACT + "\x1b]0;title\x07", speaker="user")
    fact = {"text": "Has a parrot.", "sources": [1], "replaces": []}
    server.say('{"summary": "Birds.", "tags": []}', json.dumps({"facts": [fact]}))

    assert run("memory", "flush", "-m", "openai/m")[1] == "Episodes summarised: 1\n"
    id = run("memory", "list", "--kind", "fact")[1].split()[0]
    run("memory", "correct", id, "Has a macaw.")
    assert "Has a macaw." in run("memory", "search", "macaw")[1]
    shown = run("memory", "show", id)[1]
    assert (FACT in shown, "\x1b" in shown) == (True, False)

    code, _, error = run("memory", "--user", "bob", "forget", str(turn))
    assert (code, f"no memory {turn}" in error) == (1, True)
    assert run("memory", "forget", "--all")[0] == 1
    assert run("memory", "forget", id)[0] == 0
    assert memory.list() == []
