"""Stored chats, and `longthread sessions`."""

import json
import os
import re
import stat
from pathlib import Path

import pytest
from servers import error
from typer.testing import CliRunner

from longthread import (
    Agent,
    AIMessage,
    ChatProject,
    ChatSession,
    ContextWarning,
    HumanMessage,
    ScriptedModel,
    ToolResultHideRule,
)
from longthread.cli import app
from tests.cli.test_chat import Terminal, chat, mcp, noting, openai, said  # noqa: F401

ODD = "\x00 \ud83d \ude00 \ud83d\ude00 😀 \\\ud83d \r\n \u2028 \x1b[2J"


def sessions(*args, **options):
    result = CliRunner().invoke(app, ["sessions", *args], catch_exceptions=False, **options)
    return result.exit_code, result.output


@pytest.mark.usefixtures("openai")
class TestChat:
    def test_a_named_chat_resumes_with_its_settings_and_unanswered_message(self, server):
        server.say("ok", error(400, "refused"), error(400, "refused"))
        chat("work", "-p", "one", "--system", "Be brief", "--budget", "5000")
        assert [chat("work", "-p", "two")[0] for _ in range(2)] == [1, 1]
        assert "/ 5,000 tokens" in chat("work", "-p", "three")[2]
        assert said(server) == ["Be brief", "one", "ok", "two", "three"]

    def test_incognito_and_an_unnamed_prompt_write_nothing(self):
        assert chat("-p", "hi")[0] == 0
        with Terminal("--incognito") as terminal:
            terminal.enter("hi\r")
            terminal.expect("tokens")
        assert not Path(os.environ["LONGTHREAD_DB"]).parent.exists()

    def test_an_unnamed_chat_says_how_to_resume_it(self, server):
        server.say("ok", error(400, "refused"))
        with Terminal() as terminal:
            for keys, shown in ("one\r", "tokens"), ("bad\r", "no answer"), ("/drop\r", "Dropped"):
                terminal.enter(keys)
                terminal.expect(shown)
        id = re.search(rb"longthread chat (\w+)", terminal.seen)[1].decode()
        assert re.fullmatch(rf"{id} .* chat  \(one\)\n", sessions()[1])
        chat(id, "-p", "two")
        assert said(server) == ["one", "ok", "two"]

    def test_approvals_outlive_a_kill(self, server, request):
        tools = request.getfixturevalue("mcp")
        server.say(noting("1", "2"), "Done")
        with Terminal("work", *tools) as terminal:
            terminal.enter("Go\r")
            terminal.expect('  "text": "1"')
            terminal.enter("y\r")
            terminal.expect('  "text": "2"')
        with Terminal("work") as terminal:
            terminal.expect("no such tool")
        with Terminal("work", *tools) as terminal:
            terminal.expect('  "text": "2"')
            terminal.enter("y\r")
            terminal.expect("Done")
        assert (Path("notes").read_text(), server.refusals) == ("12", [])


@pytest.fixture
def session(db):
    session = ChatProject.create("p").new_session("main", compression_max_tokens=600)
    for n in range(8):
        session.append(HumanMessage(f"Question {n} {ODD}"))
        session.invoke(Agent(ScriptedModel(["Some words. " * 40])))
    session.branch.fork(at=0)
    session.append(AIMessage("Another way", extra={ODD: 2**70}))
    return session


def test_export_then_import_loses_nothing(session):
    session.thread.add_tool_hide_rule(ToolResultHideRule("a", on_hide_message=str))
    before = session.project.list_sessions()
    session.export("a.json")
    session.project.delete()

    with pytest.warns(ContextWarning, match="rules for a"):
        again = ChatSession.import_from("a.json")

    assert again.thread.log.entries == session.thread.log.entries
    assert again.branch_graph() == session.branch_graph()
    assert len(again.branch.nodes) > 2
    assert (again.project.list_sessions(), again.thread.compression_max_tokens) == (before, 600)
    assert sessions("export", "main", "b.json") == (0, "")
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()
    assert stat.S_IMODE(Path("b.json").stat().st_mode) == 0o600
    assert "--force" in sessions("export", "main", "b.json")[1]
    assert "--name" in sessions("import", "b.json")[1]
    assert sessions("import", "b.json", "--name", "copy") == (
        0,
        "Imported copy, with 2 messages.\n",
    )


def test_show_search_and_delete(session):
    status, shown = sessions("show", session.id[:8])
    assert (status, re.findall(r"^\w+", shown, re.MULTILINE)) == (0, ["user", "assistant"])
    assert not re.search("[\x00\x1b]", shown)
    assert re.fullmatch(
        r"\w+  main  user \[\w+\]  Question 7 .*\n", sessions("search", "QUESTION 7")[1]
    )
    assert sessions("search", "question", "absent")[0] == 1

    ChatProject.create("q").new_session("main")
    assert "--project" in sessions("delete", "main", "--yes")[1]
    assert "needs --yes" in sessions("delete", "main", "--project", "p", input="y\n")[1]
    assert sessions("delete", "main", "--project", "p", "--yes") == (0, "")
    assert re.fullmatch(r".*  q  main\n", sessions("list")[1])


@pytest.fixture
def exported():
    session = ChatSession.incognito(name="main")
    session.thread.extend([HumanMessage("café", id="a"), AIMessage("b", id="b")])
    session.export("a.json")
    return Path("a.json").read_text("utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_import_as_an_editor_saves_it(exported, encoding):
    text = json.dumps(json.loads(exported), indent=2, sort_keys=True, ensure_ascii=False)
    Path("a.json").write_text(text, encoding, newline="\r\n")
    assert ChatSession.import_from("a.json").thread[0].content == "café"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("\n]}", "", "line 4 column 1"),
        ('"content":"b"', '"contents":"b"', r"log\[1\]: unknown field 'contents'"),
        ('"content":"b"', '"content":1', r"log\[1\]: Expected `str`"),
        ('"content":"b"', '"parts":[{}]', r"log\[1\]: content\[0\]"),
        ('"id":"b"', '"id":"a"', r"log\[1\]: the id 'a' is used twice"),
        ("\n]}", ',[1,{"type":"removed","ids":["x"]}]]}', r"log\[2\]: refers to"),
        ("\n]}", ',[1,{"type":"forked","id":"root","parent_id":"root","inherited":0}]]}', "twice"),
        ('"options":{}', '"options":{"compression_max_tokens":0}', "options: compression_max"),
        ('"name":"main"', '"name":"a\\nb"', "name or project: a name must"),
        ('"longthread_session":1', '"longthread_session":2', "upgrade"),
        pytest.param("{}", "[" * 200_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_import_names_the_place_and_stores_nothing(exported, old, new, words):
    Path("a.json").write_text(exported.replace(old, new), "utf-8")
    status, output = sessions("import", "a.json")
    assert re.fullmatch(rf"Error: a\.json: .*{words}.*\n", output)
    assert (status, ChatProject.list_all()) == (1, [])
