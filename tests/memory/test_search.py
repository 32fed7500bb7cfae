import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psycopg
import pytest

from longthread import (
    ChatProject,
    ConfigError,
    Memory,
    MessageError,
    NotFoundError,
    StorageError,
    Vector,
)

START = datetime(2024, 3, 5, 12)
FILLER = "The meeting covered schedules, budgets and other routine matters. " * 200


class Letters(Vector):
    """A model that counts some letters, and does `meanwhile` during its next call."""

    def __init__(self, letters):
        super().__init__(f"local/letters/{letters}")
        self.letters, self.seen, self.meanwhile = letters, [], []

    def vector(self, texts):
        if self.meanwhile:
            self.meanwhile.pop()()
        self.seen += texts
        return np.array([[text.count(x) for x in self.letters] for text in texts], np.float32)


@pytest.fixture(params=[True, False], ids=["vectors", "words"])
def memory(request, db):
    return Memory(user="ada", embeddings=request.param)


def apart(memory, *texts, **details):
    """Adds each text a month after the last."""
    return [memory.add(t, at=START + timedelta(30 * n), **details) for n, t in enumerate(texts)]


def found(memory, query, k=10, **options):
    return [hit.id for hit in memory.search(query, k, **options)]


def test_a_hit_is_the_record_with_a_score(memory):
    assert memory.search("anything") == []
    at = START.replace(tzinfo=UTC)
    id = memory.add("I bought two kayaks.", speaker="Ada", at=at, conversation="c", tags=["boats"])
    memory.add("The invoice is overdue.")
    hit = memory.search("buying a kayak")[0]
    assert (hit.id, hit.text, hit.kind) == (id, "I bought two kayaks.", "turn")
    assert (hit.speaker, hit.at, hit.conversation, hit.tags) == ("Ada", at, "c", ("boats",))
    assert hit.score > 0
    assert memory.search("kayak", 0) == memory.search(" ") == []


def test_vectors_find_what_shares_no_word(db):
    memory = Memory(user="ada")
    ids = [
        memory.add(t) for t in ("I always pay my 30 bills.", "A puppy chewed the shoe.", "Rain.")
    ]
    assert found(memory, "Do I have a dog?", 1) == [ids[1]]
    assert found(Memory(user="ada", embeddings=False), "Do I have a dog?") == []


def test_any_text_is_kept_exactly_and_any_query_is_plain_text(memory):
    texts = ['fix {"a": 1}', "nul \0 half \ud83d quokka", "", " \n", "?!", "'; DROP TABLE x; --"]
    ids = apart(memory, *texts)
    assert [record.text for record in memory.list()] == texts
    for syntax in ['"', "NEAR(a b) AND NOT *", "a:* & !b <-> (", "%_\\", "\0\ud83d", "z " * 10**5]:
        assert found(memory, f"{syntax} quokka", 1) == [ids[1]]
        assert all(hit.text.strip() for hit in memory.search(syntax))


@pytest.mark.parametrize("query", ["我对什么过敏？", "猫", "ラーメン", "CAFE", "Москве"])
def test_other_scripts(memory, query):
    texts = (
        "我对花生过敏。",
        "我的猫叫咪咪。",
        "昨日ラーメンを食べた",
        "Un café noir",
        "Живу в Москве",
    )
    apart(memory, *texts)
    assert set(memory.search(query)[0].text.lower()) >= set(query.lower()) - set("什么？e")


def test_a_long_turn_is_searched_throughout_and_shows_its_passage(memory):
    needle = "The spare key is under the terracotta pot."
    memory.add("What did the meeting cover? My pot of tea is cold.", speaker="user")
    id = memory.add(f"{FILLER}{needle} {FILLER[:900]}", speaker="assistant")
    memory.add("Thanks, I will read it later.", speaker="user")
    for query in ("terracotta", "Where is the spare key?"):
        hit = memory.search(query)[0]
        assert (hit.id, needle in hit.text, len(hit.text) <= 600) == (id, True, True)
    assert found(memory, "meeting").count(id) == 1


def test_an_answer_is_found_by_its_question_in_the_same_conversation_only(db):
    memory = Memory(user="ada", embeddings=False)
    question = memory.add("Which instrument do you play?", conversation="a")
    memory.add("Noon suits me.", conversation="b")
    answer = memory.add("The oboe.", conversation="a")
    memory.add("Much later.", conversation="a", at=datetime.now() + timedelta(1))
    assert set(found(memory, "instrument")) == {question, answer}


def test_the_speaker_that_is_named_comes_first(memory):
    ids = {name: memory.add("I took up fencing.", speaker=name) for name in ("Ada", "Will", "李雷")}
    for name, id in ids.items():
        assert found(memory, f"What sport did {name} take up?", 1) == [id]
    assert found(memory, "what will ada take up?", 1) == [ids["Ada"]]


@pytest.mark.parametrize(
    "when", ["on 4 April 2024", "on April 4th", "in april", "2024-04-04", "2024年4月4日", "4月"]
)
def test_the_period_that_is_named_comes_first(when):
    memory = Memory(user="ada", embeddings=False)
    ids = apart(memory, *["I cooked soup."] * 3)
    assert found(memory, f"What did I cook {when}?", 1) == [ids[1]]
    assert len(found(memory, "cooked on 31 February 2024")) == 3


def test_yesterday():
    memory = Memory(user="ada", embeddings=False)
    ids = [memory.add("I cooked.", at=datetime.now() - timedelta(days)) for days in (9, 1, 0)]
    assert found(memory, "What did I cook yesterday?", 1) == [ids[1]]


def test_an_unrelated_message_recalls_nothing(memory):
    ids = apart(memory, "My parrot is called Zebulon.", "Hi, I live in Lisbon.", "我对花生过敏。")
    assert found(memory, "What is my parrot called?", relevant=True) == [ids[0]]
    assert found(memory, "我能吃花生吗？", relevant=True) == [ids[2]]
    for unrelated in ("Hi!", "How does a jet engine work?", "海王星有多远？", "?"):
        assert found(memory, unrelated, relevant=True) == []


def test_kinds_and_superseded_facts(memory):
    turn = memory.add("I moved from Porto to Lisbon.")
    old = memory.add("Lives in Porto.", kind="fact", sources=[turn])
    assert found(memory, "Porto", kinds=["fact"]) == [old]
    assert found(memory, "Porto", kinds=["episode"]) == found(memory, "Porto", kinds=[]) == []
    new = memory.add("Lives in Lisbon.", kind="fact", supersedes=[old])
    assert found(memory, "lives in Porto", kinds=["fact"]) == [new]
    assert (memory.get(old).superseded_by, memory.get(old).sources) == (new, (turn,))


def test_no_call_reaches_another_user(memory):
    theirs, other = memory.add("My PIN is in the drawer."), Memory(user="eve")
    mine = other.add("My drawer sticks.", supersedes=[theirs])
    assert found(other, "PIN drawer") == [record.id for record in other.list()] == [mine]
    for call in (other.get, other.forget, lambda id: other.correct(id, "x")):
        with pytest.raises(NotFoundError):
            call(theirs)
    with pytest.raises(NotFoundError):
        other.add("Stolen.", kind="fact", sources=[theirs])
    assert found(memory, "PIN drawer") == [theirs]


def test_search_follows_what_another_process_does(db):
    memory = Memory(user="ada", embeddings=False)
    gone, changed = apart(memory, "I keep bees.", "I keep goats.")
    assert len(found(memory, "keep")) == 2
    for code, texts in [
        ("m.add('I keep ducks.')", {"I keep bees.", "I keep goats.", "I keep ducks."}),
        (f"m.forget({gone}); m.correct({changed}, 'I sold up.')", {"I keep ducks."}),
    ]:
        opening = "from longthread import Memory; m = Memory(user='ada', embeddings=False)"
        subprocess.run([sys.executable, "-c", f"{opening}; {code}"], check=True)
        assert {hit.text for hit in memory.search("keep")} == texts
    assert found(memory, "sold") == [changed]


def test_threads_add_and_search_at_once(db):
    def work(n):
        memory = Memory(user="ada", embeddings=Letters("aeiou"))
        id = memory.add(f"token{n}", conversation=str(n))
        return found(memory, f"token{n}", 1) == [id]

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(30)))


def test_each_model_indexes_once_and_keeps_to_its_own_vectors(db):
    first, second = Letters("ab"), Letters("xyz")
    ids = apart(Memory(user="ada", embeddings=first), "aaa yyy", "bbb xxx")
    for _ in range(2):
        assert found(Memory(user="ada", embeddings=second), "ax", 1) == [ids[1]]
        assert found(Memory(user="ada", embeddings=first), "ax", 1) == [ids[0]]
    assert first.seen == second.seen == ["aaa yyy", "bbb xxx", "ax", "ax"]


def test_a_text_outlasts_a_failed_model_and_a_race_with_its_correction(db):
    model = Letters("ab")
    memory, words = Memory(user="ada", embeddings=model), Memory(user="ada", embeddings=False)
    model.meanwhile = [lambda: 1 / 0]
    with pytest.raises(ZeroDivisionError):
        memory.add("a mistake")
    model.meanwhile = [lambda: words.correct(words.list()[0].id, "the longer, proper text")]
    memory.search("proper")
    assert [hit.text for hit in memory.search("proper")] == ["the longer, proper text"]


@pytest.mark.parametrize("how", ["session", "project", "forget", "correct"])
def test_erasing_takes_all_that_was_derived(db, how):
    memory, session = Memory(user="ada"), ChatProject.open("p").open_session("s")
    turn = memory.add("My password is xylophone.", session=session.id)
    echo = memory.add("So it is xylophone.", sources=[turn])
    memory.add("Likes xylophone.", kind="fact", sources=[echo], tags=["xylophone"])
    kept = memory.add("Something else.")
    assert len(found(memory, "xylophone")) == 4
    {
        "session": session.delete,
        "project": session.project.delete,
        "forget": lambda: memory.forget(turn),
        "correct": lambda: memory.correct(turn, "Never mind."),
    }[how]()
    assert set(found(memory, "xylophone")) == ({kept, turn} if how == "correct" else {kept})
    if "://" not in db:
        assert not any(b"xylophone" in file.read_bytes() for file in Path(db).parent.iterdir())


def test_postgres_without_pgvector_still_searches_by_words(postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE TYPE vector AS (taken int)")  # the extension cannot install
    with pytest.raises(StorageError, match="needs pgvector"):
        Memory(postgres, user="ada")
    memory = Memory(postgres, user="ada", embeddings=False)
    id = memory.add("I keep bees.")
    assert found(memory, "bees") == [id]


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda m: m.add(None), MessageError, "must be a string"),
        (lambda m: m.add("x" * 1_000_001), MessageError, "1,000,000"),
        (lambda m: m.add("x", at="today"), MessageError, "datetime"),
        (lambda m: m.add("x", tags="ab"), MessageError, "list of strings"),
        (lambda m: m.add("x", session="nope"), NotFoundError, "session"),
        (lambda m: m.search(3), MessageError, "must be a string"),
        (lambda m: m.search("x", -1), ConfigError, "whole number"),
        (lambda m: m.search("x", kinds="fact"), ConfigError, "kinds"),
        (lambda m: m.get("1"), NotFoundError, "no memory"),
        (lambda m: Memory(user=" "), ConfigError, "user"),
        (lambda m: Memory(user="ada", embeddings=3), ConfigError, "embeddings"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(call, error, says):
    memory = Memory(user="ada", embeddings=False)
    with pytest.raises(error, match=says):
        call(memory)
    assert memory.list() == []


async def test_async_forms(memory):
    id = await memory.aadd("I keep bees.")
    await memory.acorrect(id, "I keep goats.")
    assert [hit.text for hit in await memory.asearch("goats")] == ["I keep goats."]
    await memory.aforget(id)
    assert await memory.alist() == []


def test_stored_memories_of_format_2_open_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(
            (Path(__file__).parents[1] / "formats/0002.sql").read_text("utf-8")
        )
    memory = Memory(tmp_path / "old.db", user="ada", embeddings=False)
    fact = memory.search("Where does Ada live?", kinds=["fact"])[0]
    assert (fact.text, memory.get(fact.sources[0]).text) == (
        "Lives in Lisbon.",
        "I moved to Lisbon.",
    )
    ChatProject.get(name="fixture", db=tmp_path / "old.db").delete()
    assert memory.list(superseded=True) == []
