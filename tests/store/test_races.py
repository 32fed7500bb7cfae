"""What can go wrong between a thread in memory and its rows."""

import asyncio
import threading

import pytest
from sqlalchemy import delete

from longthread import (
    Agent,
    AIMessage,
    ChatProject,
    ChatSession,
    ContextWarning,
    HumanMessage,
    MessageError,
    NotFoundError,
    ScriptedModel,
    StorageError,
    ThreadConflictError,
    ToolCall,
    ToolResultHideRule,
    runtime,
    tool,
)
from longthread.store import schema


@pytest.fixture
def session(db):
    session = ChatProject.create("p").new_session("main")
    session.append(HumanMessage("Go."))
    return session


def stored(session, **options):
    return ChatSession.load(session.id, **options)


def said(session):
    return [message.content for message in session.thread]


@pytest.mark.parametrize(
    "message", [HumanMessage("x", name=7), HumanMessage("x", pinned=1), AIMessage(reasoning=None)]
)
def test_what_could_not_be_read_back_is_not_stored(session, message):
    with pytest.raises(MessageError):
        session.append(message)
    assert said(session) == said(stored(session)) == ["Go."]


def test_an_entry_that_the_history_cannot_follow_is_not_stored(session):
    with pytest.raises(AttributeError):
        session.append(AIMessage(tool_calls=[ToolCall("f", id=7)]))
    assert said(session) == said(stored(session)) == ["Go."]


def test_a_refresh_cannot_pass_off_anothers_start_as_ours(session, monkeypatch):
    ran, in_thread = [], runtime.in_thread
    agent = Agent(ScriptedModel([]), tools=[tool(lambda: ran.append(1), name="act")])
    (call,) = session.append(AIMessage(tool_calls=[ToolCall("act")])).tool_calls
    other = stored(session)
    agent.run_tool_call(call, thread=other.thread)

    async def after_a_refresh(function):
        session.refresh()
        return await in_thread(function)

    monkeypatch.setattr(runtime, "in_thread", after_a_refresh)
    with pytest.raises((StorageError, ThreadConflictError)):
        asyncio.run(agent.arun_tool_call(call, thread=session.thread))
    assert ran == [1]


def test_an_append_during_a_refresh_is_stored(session, monkeypatch):
    stored(session).append(HumanMessage("theirs"))
    log, load = session.thread.log, session.thread.log.load
    writer = threading.Thread(target=session.append, args=[HumanMessage("ours")])

    def load_late(entries):
        writer.start()
        writer.join(0.1)
        load(entries)

    monkeypatch.setattr(log, "load", load_late)
    session.refresh()
    writer.join()
    assert said(session) == said(stored(session)) == ["Go.", "theirs", "ours"]


def test_setting_an_option_stores_that_one_only(session):
    other = stored(session, compression_max_tokens=999)
    session.thread.add_tool_hide_rule(ToolResultHideRule("a", on_hide_message=str))
    other.thread.compression_tail_messages = 3

    with pytest.warns(ContextWarning, match="rules for a"):
        thread = stored(session).thread
    assert (thread.compression_max_tokens, thread.compression_tail_messages) == (None, 3)
    other.thread.compression_tail_messages = None
    assert stored(session, tool_hide_rules=()).thread.compression_tail_messages is None


def test_a_database_restored_from_a_backup_gets_no_gap(session):
    session.append(HumanMessage("after the backup"))
    with session.project.database.transaction() as connection:
        connection.execute(delete(schema.entries).filter_by(position=1))
    with pytest.raises(StorageError, match="load the session again"):
        session.append(HumanMessage("next"))
    assert said(stored(session)) == ["Go."]


def test_an_empty_id_finds_no_session(session):
    with pytest.raises(NotFoundError):
        session.project.get_session(id="")
