"""Runs each program of examples/ as a user does, against the loopback server."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from servers import Reply

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def model(server, monkeypatch):
    monkeypatch.setenv("LONGTHREAD_CHAT_MODEL", "openai/gpt-4.1")
    monkeypatch.setenv("LONGTHREAD_EMBEDDINGS_MODEL", "none")
    server.apis = {"chat"}
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-examples")
    yield
    assert server.refusals == []


def run(name, *arguments, typed="", status=0):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done


def call(name, **arguments):
    return Reply(calls=[(name, arguments)])


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def test_the_coding_agent_changes_only_what_is_approved(server):
    Path("cart.py").write_text("TAX = 2\n")
    Path(".secret").write_text("hunter2")
    reads = [("read_file", {"path": path}) for path in ("cart.py", ".secret", "../other")]
    server.say(
        Reply(calls=[("list_files", {}), *reads]),
        call("edit_file", path="cart.py", old="2", new="20"),
        call("edit_file", path="cart.py", old="", new="gone"),
        call("run", command="echo oops > declined"),
        call("run", command="echo passed"),
        "Fixed.\x1b]0;title\x07",
    )
    shown = run("coding_agent", "Fix the tax", typed="y\ny\nNot that.\ny\n").stdout
    assert Path("cart.py").read_text() == "TAX = 20\n"
    assert not Path("declined").exists()
    assert "Fixed." in shown and "\x1b" not in shown
    expected = ["cart.py", "TAX = 2", "hidden", "outside", "Edited", "not once", "Not that", "pass"]
    for part, result in zip(expected, results(server.requests[-1]), strict=True):
        assert part in result


def test_the_coding_agent_asks_again_after_it_was_stopped(server):
    server.say(call("edit_file", path="new/a.txt", old="", new="hello"), "Done.")
    run("coding_agent", "Write a file", status=1)  # nobody answers
    assert not Path("new").exists()
    assert "Done." in run("coding_agent", typed="y\n").stdout
    assert Path("new/a.txt").read_text() == "hello"
    assert "nothing to resume" in run("coding_agent", status=1).stderr


def test_the_mcp_assistant_uses_its_server(server):
    server.say(call("todo_add", task="Buy milk"), "Added it.", call("todo_tasks"), "Just milk.")
    shown = run("mcp_assistant", typed="Note: milk\n\nWhat is open?\n").stdout
    assert "Tools: todo_tasks, todo_add" in shown and "Just milk." in shown
    assert results(server.requests[-1]) == ["Added.", "Buy milk"]


def test_the_support_bot_remembers_each_customer_apart(server):
    fact = {"text": "Parcels go to the neighbour.", "sources": [1], "replaces": []}
    server.say(call("list_orders"), "It has shipped.")
    server.say(call("Summary", summary="On delivery.", tags=[]), call("Facts", facts=[fact]))
    shown = run("support_bot", "ada", typed="Please leave my parcels with the neighbour.\n").stdout
    assert shown.endswith("It has shipped.\nRemembered: Parcels go to the neighbour.\n")
    assert "A-1041" in results(server.requests[1])[0]
    for customer, remembered in (("ada", True), ("bob", False)):
        server.requests.clear()
        run("support_bot", customer, typed="Where do you leave my parcels?\n")
        assert ("neighbour" in json.dumps(server.requests[0])) is remembered


def test_the_research_graph_goes_back_for_what_is_missing(server):
    Path("pages").mkdir()
    Path("pages/tides.md").write_text("The moon causes tides.\nSo does the sun.")
    gaps = [[], ["sun"]]

    def respond(request):
        tools = [tool["function"]["name"] for tool in request.get("tools", [])]
        if not tools:
            return "Both do."
        if "search" not in tools:
            return call(tools[0], still_to_find=gaps.pop())
        return "".join(results(request)) or call("search", word="sun" if gaps == [[]] else "moon")

    server.respond = respond
    assert run("research_graph", "pages", "What causes tides?").stdout == "Both do.\n"
    notes = server.requests[-1]["messages"][-1]["content"]
    assert notes.count("tides.md: The moon") == notes.count("tides.md: So does the sun") == 2


def test_the_notebook_runs_in_a_real_kernel(server, monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    server.say(call("days_between", start="1969-07-20", end="2000-01-01"), "11,122 days.")
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=120).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    pages = [output.data["text/html"] for output in outputs if "data" in output]
    assert "11,122 days." in pages[0] and "11122" in pages[1]
    assert "What happened" in pages[3] and "Thread of 2,000 messages" in pages[4]
    assert "Shelf 421 holds" in "".join(output.get("text", "") for output in outputs)
