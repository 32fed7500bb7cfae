"""What is deleted or taken out leaves memory, wherever that is kept, and the files."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import event

from longthread import (
    Agent,
    ChatProject,
    ContextWarning,
    HumanMessage,
    Memory,
    NotFoundError,
    ScriptedModel,
    Thread,
    ThreadConflictError,
)

FACT, QUESTION = "My parrot is called Zebulon", "What is my parrot called?"


@pytest.fixture(params=["beside the sessions", "in another file"])
def memory(request, db, tmp_path):
    url = tmp_path / "memory" / "m.db" if request.param == "in another file" else None
    return Memory(url, user="ada", embeddings=False)


def say(thread, memory, *texts):
    for text in texts:
        HumanMessage(text) | thread | Agent(ScriptedModel(["ok"]), memory=memory)


def kept(memory):
    return [record.text for record in memory.list(superseded=True)]


def in_files(folder):
    """Read by another process, since closing a file here would drop SQLite's locks."""
    return subprocess.run(["grep", "-rqa", "ebulon", folder], check=False).returncode == 0


def elsewhere(program):
    subprocess.run([sys.executable, "-c", f"from longthread import *\n{program}"], check=True)


@pytest.mark.parametrize(
    "what", ['ChatSession.load(project="p", name="s")', "ChatProject.open('p')"]
)
def test_any_process_that_deletes_erases_the_memories_and_their_quotes(memory, tmp_path, what):
    say(ChatProject.open("p").open_session("s").thread, memory, FACT)
    say(ChatProject.open("q").open_session("s").thread, memory, QUESTION)

    elsewhere(f"{what}.delete()")

    assert kept(memory) == [QUESTION]
    asked = ChatProject.open("q").open_session("s").thread
    assert [message.content for message in asked.messages_for_model()] == [QUESTION, "ok"]
    assert not in_files(tmp_path)


def test_sessions_in_a_file_reach_their_memories_on_a_server(postgres):
    url = postgres.replace("postgres@", "postgres:SECRET@")
    memory, project = Memory(url, user="ada", embeddings=False), ChatProject.open("p")
    say(project.open_session("s").thread, memory, FACT)
    with project.database.transaction() as connection:
        assert "SECRET" not in str(
            connection.exec_driver_sql("SELECT * FROM longthread_links").all()
        )
    elsewhere("ChatProject.open('p').delete()")
    assert kept(memory) == []


def test_a_memory_file_that_has_gone_does_not_stop_a_deletion(tmp_path):
    session, file = ChatProject.open("p").open_session("s"), tmp_path / "m.db"
    say(session.thread, Memory(file, user="ada", embeddings=False), FACT)
    file.unlink()
    session.delete()
    assert not file.exists()


def test_a_deleted_session_adds_nothing_to_memory(memory):
    session = ChatProject.open("p").open_session("s")
    session.append(HumanMessage(FACT))
    session.delete()
    with pytest.warns(ContextWarning), pytest.raises(NotFoundError):
        session.invoke(Agent(ScriptedModel(["ok"]), memory=memory))
    assert kept(memory) == []


@pytest.mark.parametrize("stored", [True, False])
def test_a_message_that_is_taken_out_is_forgotten(memory, stored):
    project = ChatProject.open("p")
    thread = project.open_session("s").thread if stored else Thread()
    say(Thread(), memory, "Apples")
    say(thread, memory, "Boats", "Boats", "Cellos", "Drums")
    if stored:
        thread = project.open_session("s").thread  # which has never met the memory

    thread.copy().clear_messages()
    thread.pop()
    assert kept(memory) == ["Apples", "ok", "Boats", "ok", "Boats", "ok", "Cellos", "ok", "Drums"]
    thread.pop(0)
    assert kept(memory) == ["Apples", "ok", "Boats", "ok", "Cellos", "ok", "Drums"]
    thread.clear_messages()
    assert kept(memory) == ["Apples", "ok"]


def test_a_pop_that_is_refused_forgets_nothing(memory):
    project = ChatProject.open("p")
    stale = project.open_session("s").thread
    say(stale, memory, FACT)
    project.open_session("s").append(HumanMessage("More"))
    with pytest.raises(ThreadConflictError):
        stale.pop(0)
    assert kept(memory) == [FACT, "ok"]


class TestAnOutsideReader:
    @pytest.fixture
    def reader(self):
        Memory(user="ada", embeddings=False).add(FACT)
        with closing(sqlite3.connect(os.environ["LONGTHREAD_DB"])) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM longthread_memories").fetchall()
            yield reader

    def test_it_is_never_waited_for_under_a_lock(self, reader, tmp_path):
        session, waits = ChatProject.open("p").open_session("s"), set()

        @event.listens_for(session.project.database.engine, "before_cursor_execute")
        def note(connection, cursor, statement, *_):
            if "wal_checkpoint" in statement:
                waits.update(cursor.execute("PRAGMA busy_timeout").fetchone())

        Memory(user="ada", embeddings=False).forget(1)
        session.append(HumanMessage("Hello"))
        assert (waits, in_files(tmp_path)) == ({0}, True)

        reader.rollback()
        for thread in threading.enumerate():  # with no further call
            if thread.name == "longthread-scrub":
                thread.join(30)
        assert not in_files(tmp_path)

    def test_another_process_finishes_what_it_held_up(self, reader, tmp_path):
        elsewhere("Memory(user='ada', embeddings=False).forget(1)")
        reader.rollback()
        assert in_files(tmp_path)
        ChatProject.list_all()
        assert not in_files(tmp_path)
        assert len(list(Path(os.environ["LONGTHREAD_DB"]).parent.iterdir())) == 3
