"""A pipeline's memory belongs to its project, also what was stored before that was so."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, make_url

from longthread import Agent, ChatProject, Memory, NotFoundError, Pipeline, ScriptedModel
from longthread.store import migrations

FACT, QUESTION = "My diagnosis is asthma", "What is my diagnosis?"
FORMATS = Path(__file__).parents[1] / "formats"


def at(session_id="s", user_id="1"):
    return {"configurable": {"session_id": session_id, "user_id": user_id}}


def pipeline(project, url=None, **settings):
    """It answers with all that it was sent."""
    model = ScriptedModel(lambda request: "|".join(m.content for m in request.messages))
    return Pipeline(
        Agent(model),
        project=project,
        memory=lambda user: Memory(url, user=user, embeddings=False, **settings),
    )


def kept(memory, **filters):
    return [record.text for record in memory.list(**filters)]


def own(user, url=None):
    return Memory(url, user=user, embeddings=False)


def test_nothing_crosses_between_projects(db):
    written = {"summary": "Asthma.", "tags": []}, {"facts": []}
    clinic = pipeline("clinic", model=ScriptedModel([json.dumps(each) for each in written]))
    shop = pipeline("shop")
    clinic.invoke(FACT, at())
    assert (shop.memory(at()).flush(), clinic.memory(at()).flush()) == (0, 1)

    assert "sthma" not in shop.invoke(QUESTION, at())
    assert kept(own("1")) == []
    with pytest.raises(NotFoundError):
        shop.memory(at()).forget(clinic.memory(at()).list()[0].id)
    shop.memory(at()).forget_all()
    own("1").forget_all()

    assert "asthma" in clinic.invoke(QUESTION, at("later"))
    assert FACT in kept(Memory(user="1", project="clinic", embeddings=False))


def test_projects_of_one_name_in_two_databases_are_apart(tmp_path):
    first, second = (pipeline(ChatProject.open("p", db=tmp_path / name)) for name in "ab")
    first.invoke(FACT, at())
    assert "asthma" not in second.invoke(QUESTION, at())


def test_pipelines_share_a_memory_that_names_its_project():
    clinic = pipeline("clinic")
    desk = Pipeline(
        clinic.agent,
        project="desk",
        memory=lambda user: Memory(user=user, project="clinic", embeddings=False),
    )
    clinic.invoke(FACT, at())
    assert "asthma" in desk.invoke(QUESTION, at())


@pytest.mark.parametrize("url", [None, "memory.db"])
def test_deleting_a_project_erases_what_was_added_by_hand_too(db, url):
    clinic, shop = pipeline("clinic", url), pipeline("shop", url)
    for each in clinic, shop:
        each.memory(at()).add(FACT)
    assert clinic.project.list_sessions() == []
    clinic.project.delete()
    assert (kept(clinic.memory(at())), kept(shop.memory(at()))) == ([], [FACT])


def test_the_command_takes_a_project():
    def run(*args):
        program = [sys.executable, "-m", "longthread", "memory", "--user", "1", *args]
        return subprocess.run(program, capture_output=True, text=True, check=True)

    pipeline("clinic").invoke(FACT, at())
    assert FACT in run("--project", "clinic").stdout
    assert "also has memories in 'clinic'" in run("forget", "--all", "--yes").stderr
    run("--project", "clinic", "forget", "--all", "--yes")
    assert "clinic" not in run().stderr


def restore(url, *changes):
    """Two pipelines' database of format 0002, in which the shop was told the clinic's diagnosis."""
    is_file = "://" not in str(url)
    if is_file:
        Path(url).parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(url if is_file else ":memory:")) as old:
        old.executescript(";".join([(FORMATS / "pipelines/0002.sql").read_text("utf-8"), *changes]))
        if not is_file:
            _copy_to_postgres(old, url)


def _copy_to_postgres(old, url):
    engine = create_engine(make_url(url).set(drivername="postgresql+psycopg"))
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, "0002")
        for name in "projects", "sessions", "entries", "users", "memories", "sources", "passages":
            for row in old.execute(f"SELECT * FROM longthread_{name}"):
                marks = ", ".join(["%s"] * len(row))
                connection.exec_driver_sql(f"INSERT INTO longthread_{name} VALUES ({marks})", row)
        for name in "sessions_number", "memories_id", "passages_id":
            connection.exec_driver_sql(f"SELECT setval('longthread_{name}_seq', 1000)")
    engine.dispose()


def _emptied(*tables):
    return [f"DELETE FROM longthread_{name}" for name in tables]


class TestFormat2:
    @pytest.fixture(params=["beside the sessions", "in another file"])
    def url(self, request, db, tmp_path):
        if request.param == "beside the sessions":
            return restore(db)
        restore(db, *_emptied("sources", "passages", "memories", "users"))
        unbound = "UPDATE longthread_memories SET session = NULL"
        restore(tmp_path / "m.db", unbound, *_emptied("entries", "sessions", "projects"))
        return tmp_path / "m.db"

    @pytest.mark.parametrize("order", [("clinic", "shop"), ("shop", "clinic")])
    def test_each_memory_goes_where_it_was_said(self, url, order):
        before = kept(own("1", url), superseded=True)
        assert own("1", url).search("asthma")
        found = {name: pipeline(name, url).memory(at()) for name in order}

        clinic, shop = found["clinic"], found["shop"]
        assert sorted(kept(clinic)) == ["A diagnosis of asthma.", "Has asthma.", FACT, "Noted."]
        assert "Has asthma." in [hit.text for hit in clinic.search("asthma")]
        assert sorted(kept(shop)) == ["Is shopping.", "What suits my diagnosis?"]
        assert (kept(own("1", url)), own("1", url).search("asthma")) == (["Added by hand."], [])
        after = [text for m in (clinic, shop, own("1", url)) for text in kept(m, superseded=True)]
        assert sorted(after) == sorted(before)

        assert "asthma" not in pipeline("shop", url).invoke(QUESTION, at("new"))
        view = pipeline("shop", url).session(at("a")).thread.messages_for_model()
        assert not any("```memories" in message.content for message in view)

    def test_what_was_added_by_hand_follows_a_users_only_pipeline(self, url):
        memory = pipeline("clinic", url).memory(at(user_id="b/2"))
        assert kept(memory) == ["I am new here", "Hello.", "Is allergic to nuts."]

    def test_a_conversation_without_a_user_keeps_its_memory(self, url):
        memory = pipeline("clinic", url).memory({"configurable": {"session_id": "alone"}})
        assert kept(memory) == ["I have no name", "Fine."]

    def test_an_agents_memory_stays_the_users_own_and_can_be_erased(self, url):
        pipeline("clinic", url).memory(at(user_id="ada"))
        memory, session = own("ada", url), ChatProject.open("notes").open_session("ada/monday")
        assert kept(memory) == ["I keep goats", "Nice."]
        session.thread.pop()
        assert kept(memory) == ["I keep goats"]
        session.delete()
        assert kept(memory) == []


def test_stored_memories_of_format_3_open_whole(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "old.db")) as connection:
        connection.executescript((FORMATS / "0003.sql").read_text("utf-8"))
    memory = Memory(file, user="ada", project="fixture", embeddings=False)
    assert kept(memory) == ["I keep goats.", "Noted."]
    assert "Lives in Lisbon." in kept(own("ada", file))

    thread = memory.project.get_session(name="main").thread
    assert (thread[-6].metadata, thread[-4].structured) == ({"ticket": 7, "tags": ["a"]}, True)
    thread.pop(-2)
    assert kept(memory) == []
