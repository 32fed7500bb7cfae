import os
import re
import signal
import subprocess

import httpx2
import pytest
from servers import Reply

from longthread import ChatSession

pytestmark = pytest.mark.filterwarnings("ignore")


def test_another_replica_carries_on_a_killed_ones_conversation(
    server, postgres, monkeypatch, request
):
    monkeypatch.setenv("LONGTHREAD_DB", postgres)
    monkeypatch.setenv("LONGTHREAD_CHAT_MODEL", "openai/gpt-4.1")
    server.apis = {"chat"}
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-example")
    from examples.scale_out import app

    request.getfixturevalue("cluster").run(app)  # only now, so that it inherits those variables
    server.keeps_alive = False  # so the one open connection is that of the replica that is asking
    steps = iter(["Hello, Ada", Reply(calls=[("now", {})]), "never read", "It is late"])
    askers = []

    def respond(_):
        command = ["ss", "-Htnp", "state", "established", "dport", f"= :{server.server_port}"]
        (pid,) = re.findall(r"pid=(\d+)", subprocess.check_output(command, text=True))
        askers.append(int(pid))
        if (step := next(steps)) == "never read":
            os.kill(int(pid), signal.SIGKILL)
        return step

    def send(id, text):
        message = {"session": "ada", "id": id, "text": text}
        return httpx2.post("http://127.0.0.1:8000/", json=message, timeout=120)

    server.respond = respond
    assert send("m1", "I am Ada").json() == "Hello, Ada"
    lost = send("m2", "What time is it?")
    assert (lost.status_code, lost.json()["node"]) == (500, "Assistant")
    assert send("m2", "What time is it?").json() == "It is late"
    assert send("m2", "What time is it?").json() == "It is late"

    assert len(askers) == 4
    assert askers[2] != askers[3]
    assert server.requests[2] == server.requests[3]
    thread = ChatSession.load(project="support", name="ada").thread
    roles = ["user", "assistant", "user", "assistant", "tool", "assistant"]
    assert [message.role for message in thread] == roles
    assert server.refusals == []
