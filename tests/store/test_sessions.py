"""Stored conversations. Each test that takes `db` runs on SQLite and on PostgreSQL."""

import asyncio
import json
import os
import resource
import signal
import sqlite3
import stat
import subprocess
import sys
import threading
import uuid
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from servers import Reply
from sqlalchemy import event

from longthread import (
    Agent,
    AIMessage,
    ChatProject,
    ChatSession,
    ConfigError,
    ContextWarning,
    HumanMessage,
    MessageError,
    NameTakenError,
    NotFoundError,
    ScriptedModel,
    StorageError,
    SystemMessage,
    ThreadConflictError,
    ToolCall,
    ToolMessage,
    ToolResultHideRule,
    tool,
)
from longthread.store import schema

IMPORTS = """
from longthread import Agent, AIMessage, ChatProject, ChatSession, HumanMessage, ScriptedModel
from longthread import ThreadConflictError, ToolCall
"""


def said(session):
    return [message.content for message in session.thread]


def reloaded(session, **options):
    return ChatSession.load(session_id=session.id, **options)


def python(program, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", IMPORTS + program, *arguments], **options)


def work(n: int) -> list:
    return [{"row": f"ROW_{n}_{i}", "note": "some words " * 4} for i in range(8)]


@pytest.fixture
def session(db):
    return ChatProject.create("project").new_session("main")


def test_projects_and_sessions_are_listed_found_and_deleted(db):
    project, other = ChatProject.create("b"), ChatProject.open("a")
    old, new, _ = project.new_session("old"), project.new_session("new"), project.new_session()
    old.append(HumanMessage("Hi"))

    assert ChatProject.list_all() == [other, ChatProject.get(id=uuid.UUID(project.id))]
    assert [info["name"] for info in project.list_sessions()] == ["old", "", "new"]
    assert project.updated_at == project.list_sessions()[0]["updated_at"]
    assert (
        said(ChatSession.load(project="b", name="old"))
        == said(project.open_session("old"))
        == ["Hi"]
    )
    for taken in (lambda: ChatProject.create("a"), lambda: project.new_session("old")):
        with pytest.raises(NameTakenError):
            taken()
    with pytest.raises(NotFoundError):
        other.get_session(id=old.id)

    ChatSession.delete_by_id(new.id)
    assert len(project.sessions()) == 2
    ChatProject.delete_by(name="b")
    other.new_session("successor")
    for gone in (lambda: reloaded(old), lambda: old.append(HumanMessage("x")), project.new_session):
        with pytest.raises(NotFoundError):
            gone()


def test_every_door_stores_and_each_entry_once(session, server, agent):
    SystemMessage("rules") | session.thread
    HumanMessage("a") | session.thread
    list(agent().stream(session.thread))
    asyncio.run(session.aappend(HumanMessage("b")))
    session.invoke(agent())
    session.thread.pop()
    session.branch.fork(at=1)
    AIMessage("other") | session.thread

    again = reloaded(session)
    assert said(again) == ["rules", "a", "other"]
    assert again.branch_graph() == session.branch_graph()
    assert (again.thread.log.entries, again.thread.usage) == (
        session.thread.log.entries,
        session.thread.usage,
    )
    again.branch.switch_to(again.branch.head)
    assert said(reloaded(session)) == ["rules", "a", "ok", "b"]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_reloaded_conversation_makes_the_same_requests(db, server, agent, api):
    session = ChatProject.create("p").new_session(compression_max_tokens=1_500)
    session.append(HumanMessage("Go."))
    for n in range(16):
        twin = session.thread.copy()
        session = reloaded(session)
        for thread in (twin, session.thread):
            server.say(Reply("Next.", [("work", {"n": n})], "Hm."))
            reply = agent("unlisted", api=api, tools=[work]).invoke(thread, auto_tool_call=False)
        assert server.requests[-1] == server.requests[-2]
        agent(tools=[work]).run_tool_call(reply.tool_calls[0], thread=reloaded(session).thread)
        session.refresh()
    assert len(session.branch.history()) > 1
    assert server.refusals == []


def test_any_text_and_opaque_fields_come_back_exactly(session):
    text = "\x00 \ud83d \ud83d\ude00 😀 \r\n \\u0000 '; DROP TABLE x; --"
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    call = ToolCall.parse("f", '{"a": 1.10}', "id", {"extra_content": {"n": 2**70, text: None}})
    messages = [
        HumanMessage([text, image], pinned=True),
        AIMessage(text, tool_calls=[call], signed=({"signature": "s"},), prefix=7),
        ToolMessage("\x00", "id", is_error=True),
    ]
    session.thread.extend(messages)
    assert [(m, m.id) for m in reloaded(session).thread] == [(m, m.id) for m in messages]

    with pytest.raises(MessageError, match="only JSON"):
        session.append(HumanMessage("x", extra={"a": object()}))
    assert len(session.thread) == 3


def test_metadata_survives_storage_export_and_import(session, tmp_path):
    messages = [
        HumanMessage("Hi", metadata={"ip": "192.0.2.1", "tags": ["a", None]}),
        AIMessage(tool_calls=[ToolCall("f", id="c")], metadata={"rating": 5}),
        ToolMessage("[1]", "c", structured=True, metadata={"seconds": 0.5}),
    ]
    session.thread.extend(messages)
    session.export(tmp_path / "s.json")
    imported = ChatSession.import_from(tmp_path / "s.json", name="copy")
    assert reloaded(session).thread.messages == imported.thread.messages == messages


def test_a_commit_is_flushed_through_the_drives_cache():
    with ChatProject.create("p").database.transaction() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar()


def test_options_are_stored_and_a_function_is_not_dropped_silently(session):
    plain, with_function = (
        ToolResultHideRule("a", keep_latest=2),
        ToolResultHideRule("b", on_hide_message=str),
    )
    session.thread.compression_max_tokens = 5_000
    session.thread.add_tool_hide_rule(plain)
    assert reloaded(session).thread.options == session.thread.options

    session.thread.add_tool_hide_rule(with_function)
    with pytest.warns(ContextWarning, match="rules for b"):
        assert reloaded(session).thread.tool_hide_rules == (plain,)
    assert reloaded(session, tool_hide_rules=[with_function]).thread.tool_hide_rules == (
        with_function,
    )


def test_incognito_writes_nothing_until_it_is_promoted(tmp_path):
    session = ChatSession.incognito(name="scratch")
    session.append(HumanMessage("Hi"))
    session.invoke(Agent(ScriptedModel(["Hello"])))
    assert (session.id, list(tmp_path.iterdir())) == (None, [])

    saved = session.promote_to(ChatProject.create("p"))
    saved.append(HumanMessage("More"))
    assert (said(reloaded(saved)), saved.name, len(session.thread)) == (
        ["Hi", "Hello", "More"],
        "scratch",
        2,
    )


class TestCrashes:
    KILLED_IN_THE_THIRD_TOOL = """
import os, sys
def act(n: int):
    print(n, flush=True)
    if n == 3:
        os.kill(os.getpid(), 9)
    return f"did {n}"
model = ScriptedModel([ToolCall("act", {"n": n}) for n in (1, 2, 3)])
HumanMessage("Go.") | ChatSession.load(sys.argv[1]).thread | Agent(model, tools=[act])
"""

    @pytest.mark.parametrize(
        ("idempotent", "third"), [(False, "Outcome unknown"), (True, "again 3")]
    )
    def test_finished_steps_stay_and_only_an_idempotent_tool_runs_again(
        self, session, idempotent, third
    ):
        with python(self.KILLED_IN_THE_THIRD_TOOL, session.id, stdout=subprocess.PIPE) as child:
            assert (child.stdout.read().split(), child.wait()) == (
                [b"1", b"2", b"3"],
                -signal.SIGKILL,
            )
        model, act = (
            ScriptedModel(["Done."]),
            tool(lambda n: f"again {n}", name="act", idempotent=idempotent),
        )

        reloaded(session).invoke(Agent(model, tools=[act], auto_tool_call=False))

        results = [m.content for m in model.requests[0].messages if m.role == "tool"]
        assert results[:2] == ["did 1", "did 2"]
        assert third in results[2]

    def test_calls_wait_for_approval_one_by_one_and_two_approvers_cannot_both_run_one(
        self, session
    ):
        ran = []
        act = tool(lambda n: ran.append(n), name="act")
        agent = Agent(ScriptedModel([[ToolCall("act", {"n": n}) for n in (1, 2)]]), tools=[act])
        session.append(HumanMessage("Go."))
        first, second = session.invoke(agent, auto_tool_call=False).tool_calls
        quick, slow = reloaded(session), reloaded(session)

        agent.run_tool_call(second, thread=quick.thread)
        with pytest.raises(ThreadConflictError):
            agent.run_tool_call(second, thread=slow.thread)

        assert (ran, reloaded(session).thread.pending_calls) == ([2], [first])


class TestManyWriters:
    WRITER = """
import sys
session = ChatProject.open("p").open_session("shared")
for n in range(15):
    while True:
        try:
            text = f"{sys.argv[1]} {n}"
            session.thread.extend([HumanMessage(text), AIMessage(text)])
            break
        except ThreadConflictError:
            session.refresh()
"""

    def test_eight_processes_migrate_and_write_at_once(self, db):
        assert [child.wait() for child in [python(self.WRITER, str(n)) for n in range(8)]] == [
            0
        ] * 8
        texts = said(ChatSession.load(project="p", name="shared"))
        assert texts[::2] == texts[1::2]
        for writer in range(8):
            assert [t for t in texts[::2] if t[0] == str(writer)] == [
                f"{writer} {n}" for n in range(15)
            ]

    def test_the_loser_is_told_what_to_do_and_keeps_its_reply(self, session):
        session.append(HumanMessage("q"))
        reloaded(session).append(AIMessage("first"))
        with pytest.raises(ThreadConflictError, match="refresh") as conflict:
            session.invoke(Agent(ScriptedModel(["second"])))
        assert (said(session), conflict.value.messages[0].content) == (["q"], "second")
        session.refresh()
        assert said(session) == ["q", "first"]

    async def test_a_run_never_touches_the_database_on_the_event_loop(self, session, server, agent):
        threads = set()
        engine = session.project.database.engine
        event.listen(engine, "checkout", lambda *_: threads.add(threading.current_thread()))
        server.say(*(Reply(calls=[("work", {"n": n}), ("work", {"n": -n})]) for n in range(8)))

        session = await ChatSession.aload(
            session.id, compression_max_tokens=2_000, compression_prompt=True
        )
        await session.aappend(HumanMessage("Go."))
        await session.ainvoke(agent(tools=[work]))
        await session.branch.acompress(agent())

        assert len(session.branch.history()) > 1
        assert threads
        assert threading.current_thread() not in threads


class TestFailures:
    def test_a_locked_file(self, tmp_path):
        session = ChatProject.create(
            "p", db=f"sqlite:///{tmp_path}/a.db?timeout=0.05"
        ).new_session()
        with closing(sqlite3.connect(tmp_path / "a.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StorageError, match="locked"):
                session.append(HumanMessage("lost"))
        session.append(HumanMessage("kept"))
        assert said(session) == said(session.project.get_session(id=session.id)) == ["kept"]

    def test_a_full_disk(self):
        session = ChatProject.create("p").new_session()
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, before[1]))
        try:
            with pytest.raises(StorageError, match="disk") as raised:
                session.append(HumanMessage("PRIVATE " * 2**22))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        session.append(HumanMessage("kept"))
        assert said(session) == said(reloaded(session)) == ["kept"]
        assert "PRIVATE" not in str(raised.value)

    def test_a_damaged_file_is_left_as_it_is(self, tmp_path):
        (path := tmp_path / "notes.txt").write_text("not a database " * 99)
        with pytest.raises(StorageError, match="damaged, or is not a database"):
            ChatProject.list_all(db=path)
        assert path.read_text() == "not a database " * 99

    def test_a_newer_database_is_refused(self, session):
        with session.project.database.transaction() as connection:
            connection.exec_driver_sql("UPDATE longthread_version SET version_num = '9999'")
        with python("ChatProject.list_all()", stderr=subprocess.PIPE, text=True) as child:
            assert "upgrade Longthread" in child.stderr.read()

    def test_a_dropped_connection(self, postgres):
        session = ChatProject.create("p", db=postgres).new_session()
        name = session.project.database.url.database
        with psycopg.connect(os.environ["LONGTHREAD_TEST_POSTGRES"], autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
                [name],
            )
            with pytest.raises(StorageError, match="not currently accepting"):
                session.append(HumanMessage("lost"))
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        session.append(HumanMessage("kept"))
        assert said(session) == said(reloaded(session, db=postgres)) == ["kept"]

    @pytest.mark.parametrize(
        "url",
        [
            "postgresql://me:SECRET@127.0.0.1:1/x",
            "postgresql://me:SECRET@:x/",
            "mysql://me:SECRET@x/y",
        ],
    )
    def test_a_wrong_url_never_shows_its_password(self, url):
        with pytest.raises((StorageError, ConfigError)) as raised:
            ChatProject.list_all(db=url)
        assert "SECRET" not in str(raised.value)


def test_files_are_private_and_deleted_text_is_gone_from_them():
    project = ChatProject.create("p")
    kept, doomed = project.new_session(), project.new_session("DOOMED")
    for n in range(50):
        kept.append(HumanMessage("KEPT" * n))
        doomed.append(HumanMessage("DOOMED" * n * 40))
    folder = Path(os.environ["LONGTHREAD_DB"]).parent

    doomed.delete()

    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    stored = subprocess.check_output(
        ["cat", *folder.iterdir()]
    )  # closing a file here would drop SQLite's locks
    assert b"KEPT" in stored
    assert b"DOOMED" not in stored


def test_the_migrations_give_the_schema(session):
    with session.project.database.transaction() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).parents[1].glob("formats/*.sql")), ids=lambda p: p.stem
)
def test_each_stored_format_opens_whole(dump, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(dump.read_text("utf-8"))
    expected = json.loads(dump.with_suffix(".json").read_text("utf-8"))

    session = ChatSession.load(project="fixture", name="main", db=tmp_path / "old.db")

    assert said(session) == expected["messages"]
    assert [m.content for m in session.branch.active_view()] == expected["view"]
    assert session.branch_graph() == expected["graph"]
    assert session.thread.usage.total_tokens == expected["tokens"]
    assert session.invoke(Agent(ScriptedModel(["Still here."]))).content == "Still here."
