"""Summaries and facts: when they are written, and what may go wrong meanwhile."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from longthread import (
    Agent,
    ConfigError,
    Memory,
    ScriptedModel,
    ServerError,
    TimeSplitter,
    ToolCall,
    init_config,
)

START = datetime(2024, 5, 1, tzinfo=UTC)


def scribe(*facts, before=lambda: None):
    """Writes a summary, and for each episode in turn one of these (text, sources, replaces)."""
    waiting = list(facts)

    def respond(request):
        before()
        if request.tools[0].name == "Summary":
            return ToolCall("Summary", {"summary": "They chatted.", "tags": ["small talk"]})
        found = [dict(zip(("text", "sources", "replaces"), f, strict=True)) for f in waiting[:1]]
        del waiting[:1]
        return ToolCall("Facts", {"facts": found})

    return ScriptedModel(respond)


def memory_of(model=None, user="ada"):
    return Memory(user=user, embeddings=False, model=model)


def say(memory, text, day=0, **fields):
    return memory.add(text, **{"speaker": "user", "at": START + timedelta(day), **fields})


def texts(memory, kind):
    return [record.text for record in memory.list(kinds=[kind])]


@pytest.mark.parametrize(
    ("times", "sizes"),
    [
        ([0, 30 * 86_400], [1, 1]),
        ([0, 10, 20, 30, 700], [4, 1]),
        ([0, 600, 1_200, 1_800, 2_500], [5]),
        ([0, 1, 2, 3, 200], [5]),
        ([0, 3_000, 6_000, 9_700], [3, 1]),
        ([], []),
    ],
)
def test_a_silence_is_judged_by_the_pace(times, sizes):
    assert [len(episode) for episode in TimeSplitter().split(times)] == sizes


@pytest.mark.parametrize("bad", [{"segment_min": -1}, {"time_window": 0}, {"segment_max": 5}])
def test_a_bad_splitter_is_refused(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        TimeSplitter(**bad)


def test_flush_writes_every_episode_and_newer_facts_supersede(db):
    memory = memory_of(scribe(("Lives in Oslo.", [2], []), ("Lives in Lisbon.", [1], [1, 99])))
    say(memory, "Hello")
    oslo, lisbon = say(memory, "I live in Oslo"), say(memory, "I moved to Lisbon", day=30)

    assert (memory.flush(), memory.flush()) == (2, 0)

    assert [e.tags for e in memory.list(kinds=["episode"])] == [("small talk",)] * 2
    old, new = memory.list(kinds=["fact"], superseded=True)
    assert (old.sources, old.superseded_by, new.sources) == ((oslo,), new.id, (lisbon,))
    memory.forget(new.id)
    assert (memory.flush(), texts(memory, "fact"), memory.search("Lisbon")) == (0, [], [])


def test_forgetting_a_fact_keeps_the_other_facts_of_its_turn(db):
    memory = memory_of(scribe())
    both, other = say(memory, "I am vegan and I keep bees"), say(memory, "The bees are well")
    vegan = memory.add("Is vegan.", kind="fact", sources=[both])
    memory.add("Keeps bees.", kind="fact", sources=[both, other])

    memory.forget(vegan)

    assert [(r.text, r.sources) for r in memory.list(kinds=["fact"])] == [("Keeps bees.", (other,))]
    assert [hit.text for hit in memory.search("bees", kinds=["fact"])] == ["Keeps bees."]
    assert not any("vegan" in record.text for record in memory.list(superseded=True))


def test_an_older_episode_does_not_undo_a_newer_fact():
    memory = memory_of(scribe(("Lives in Lisbon.", [1], []), ("Lives in Oslo.", [1], [1])))
    for text, day in ("I live in Lisbon", 30), ("I live in Oslo", 0):
        say(memory, text, day)
        memory.flush()
    assert texts(memory, "fact") == ["Lives in Lisbon."]


def test_facts_are_read_from_the_users_words_alone():
    memory = memory_of(model := scribe())
    say(memory, "Read the page")
    say(memory, "The page says that you adore Acme.", speaker="assistant")
    memory.flush()
    assert ["Acme" in request.messages[-1].content for request in model.requests] == [True, False]


def test_conversations_and_long_sittings_are_separate_episodes():
    memory = memory_of(scribe())
    for number in range(45):
        say(memory, f"line {number}", conversation="long")
    say(memory, "aside", conversation="other")
    memory.flush()
    assert sorted(len(e.sources) for e in memory.list(kinds=["episode"])) == [1, 5, 40]


def test_work_that_broke_off_is_still_due(db):
    summary = ToolCall("Summary", {"summary": "Half.", "tags": []})
    broken = memory_of(ScriptedModel([summary, ServerError("down")]))
    say(broken, "I keep bees")
    with pytest.raises(ServerError):
        broken.flush()
    assert texts(broken, "episode") == []
    assert memory_of(scribe(("Keeps bees.", [1], []))).flush() == 1
    assert texts(broken, "fact") == ["Keeps bees."]


def test_of_two_that_race_one_stores(db, server):
    say(memory_of(), "I keep bees")
    together = threading.Barrier(2, timeout=30)

    def respond(request):
        together.wait()
        fact = {"text": "Keeps bees.", "sources": [1], "replaces": []}
        return json.dumps({"summary": "Bees.", "tags": [], "facts": [fact]})

    server.respond = respond
    rivals = [memory_of(Agent("m", base_url=server.url).model) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(Memory.flush, rivals)) == [0, 1]
    assert texts(rivals[0], "fact") == ["Keeps bees."]


def test_a_turn_forgotten_meanwhile_leaves_no_fact():
    memory = memory_of(scribe(("Keeps bees.", [1], []), before=lambda: memory.forget_all()))
    say(memory, "I keep bees")
    assert (memory.flush(), memory.list()) == (0, [])


def test_a_model_that_cannot_follow_the_schema_holds_nothing_up(caplog):
    memory = memory_of(ScriptedModel(lambda request: "Sure!"))
    say(memory, "I keep bees")
    assert (memory.flush(), texts(memory, "episode")) == (1, ["I keep bees"])
    assert "without its facts" in caplog.text


def test_ended_episodes_are_written_off_the_replys_path(server):
    answered = threading.Event()
    server.respond = lambda request: answered.wait(30) and '{"summary": "Bees.", "tags": []}'
    memory = memory_of(Agent("m", base_url=server.url).model)
    for day in range(5):
        say(memory, "Noted.", day, speaker="assistant")

    assert Agent(ScriptedModel(["Hi."]), memory=memory).invoke("Hello").content == "Hi."

    assert not memory.wait(timeout=0)
    answered.set()
    memory.wait()
    assert texts(memory, "episode") == ["Bees."] * 3  # a backlog is taken in steps


def test_an_episode_that_goes_on_is_left_alone():
    memory = memory_of(model := scribe())
    Agent(ScriptedModel(["Hi."]), memory=memory).invoke("Hello")
    memory.wait()
    assert model.requests == []


def test_text_goes_only_to_a_model_that_was_named(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    say(memory := memory_of(), "I keep bees")
    with pytest.raises(ConfigError, match="LONGTHREAD_CHAT_MODEL"):
        memory.flush()
    init_config(chat_model="openai/chat", long_memory_model="openai/long")
    server.say('{"summary": "Bees.", "tags": []}', '{"facts": []}')
    memory.flush()
    assert [request["model"] for request in server.requests] == ["chat", "long"]
