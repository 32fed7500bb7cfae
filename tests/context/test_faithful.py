"""What a view shows of a text is that text to the byte, and `recall` gives the rest."""

import itertools
import json
import random
import re

import pytest
import texts
from checks import DATA

from benchmarks.faithful.audit import Audit
from benchmarks.faithful.quotes import is_faithful, marks_in, plain
from benchmarks.faithful.report import replay, runs_in
from longthread import (
    AIMessage,
    ContextManager,
    HumanMessage,
    MemoryBlock,
    SlidingWindowStrategy,
    SystemMessage,
    Thread,
    TokenCalculator,
    ToolCall,
    ToolMessage,
    compress,
)

pytestmark = pytest.mark.filterwarnings("ignore::longthread.ContextWarning")
tokens = TokenCalculator().count_tokens
each_kind = pytest.mark.parametrize("kind", texts.KINDS)


def batch(*results, name="get", **options):
    calls = [ToolCall(name, {"n": n}) for n in range(len(results))]
    answers = [ToolMessage(r, c.id, **options) for r, c in zip(results, calls, strict=True)]
    return [AIMessage(tool_calls=calls), *answers]


def thread_of(messages, budget):
    return Thread([HumanMessage("Go."), *messages], compression_max_tokens=budget)


def arrived(*results, budget=96_000, **options):
    view = thread_of(batch(*results, **options), budget).messages_for_model()
    return [message.content for message in view[2:]]


def rows(size, name="row"):
    """A text of just under `size` tokens."""
    line = f"{name} 123 is as it was\n"
    return "".join(line.replace("123", f"{n % 900 + 100}") for n in range(size // tokens(line)))


def pages(thread, id, **arguments):
    for number in itertools.count(1):
        yield (page := thread.recall(id, page=number, **arguments))
        if "continued" not in page.partition("\n")[0]:
            return


def read(thread, id, **arguments):
    return "".join(page.partition("\n")[2] for page in pages(thread, id, **arguments))


@pytest.mark.parametrize(
    "shown",
    ["a\nb\n  c\n", "a\n\nb\n c\n", "a\n\nb\n  c", "[…]\nb\nc\n", "a\n[…]\nb", "a\n[… 2-2]\n  c\n"],
)
def test_the_checker_sees_each_kind_of_change(shown):
    assert is_faithful("a\n[… 2-3]\n  c\n", "a\n\nb\n  c\n")
    assert not is_faithful(shown, "a\n\nb\n  c\n")


@pytest.mark.parametrize("budget", [700, 2_000, 8_000])
@pytest.mark.parametrize("seed", range(8))
def test_every_view_is_faithful_and_recall_gives_the_original(seed, budget):
    rng, audit = random.Random(seed), Audit(Thread(compression_max_tokens=budget))

    def text():
        return texts.text(rng, rng.choice([20, 100, 400, 400, budget, budget * 5]))

    for step in range(16):
        if step % 5 == 0:
            audit.add(HumanMessage(text()))
            audit.check_view()
        calls = [
            ToolCall("run", {key: text() for key in rng.sample("abcdefg", rng.choice([1, 2, 6]))})
            for _ in range(rng.choice([0, 1, 1, 3]))
        ]
        audit.add(AIMessage(rng.choice([text(), f"So.\n```\n{text()}\n```"]), tool_calls=calls))
        for call in calls:
            result = rng.choice([text(), text(), text(), "", " \r\n"])
            audit.add(ToolMessage(result, call.id, is_error=rng.random() < 0.2))
        audit.check_view()
    audit.check_recall()

    assert audit.faults == []
    assert all(audit.counts[kind] for kind in ("excerpts", "digests", "runs"))


@pytest.mark.parametrize("path", sorted(DATA.glob("[tl]*/*.gz")), ids=lambda path: path.name)
def test_views_of_recorded_runs_are_faithful(path):
    audit = replay(runs_in(path)[0][:80], 2_000)
    assert audit.faults == []
    assert audit.counts["digests"]


@each_kind
@pytest.mark.parametrize("size", [9_000, 200_000])
def test_recall_gives_just_what_a_mark_stands_for(kind, size):
    text = texts.text(random.Random(size), size, kind)
    thread = thread_of(batch(text), 2_000)
    shown = thread.messages_for_model()[-1].content.partition("\n")[2]
    assert is_faithful(shown, text, is_result=True)
    thread.compression_max_tokens = 96_000
    for mark in reversed(marks_in(shown, text)):
        gap = read(thread, thread[2].id, lines=mark[0])
        shown = shown[: mark.start()] + gap + shown[mark.end() :]
    assert plain(shown) == plain(text)


@each_kind
def test_search_hits_are_parts_of_their_lines(kind):
    text = texts.text(random.Random(1), 5_000, kind)
    thread = thread_of(batch(text), 96_000)
    for hit in thread.recall(query="1").split("\n")[1:]:
        number, shown = re.fullmatch(r"\w+:(\d+): (.*)", hit, re.DOTALL).groups()
        lines = text.split("\n")
        lines[int(number) - 1] = shown
        assert is_faithful("\n".join(lines), text)


@each_kind
@pytest.mark.parametrize("role", ["tool", "assistant"])
@pytest.mark.parametrize("options", [{"target_ratio": 0.4}, {"max_tokens": 200}])
def test_compress_extracts_faithfully(kind, role, options):
    text = texts.text(random.Random(2), 9_000, kind)
    said = batch(text) if role == "tool" else [AIMessage(text)]
    shown = compress([HumanMessage("Go."), *said], **options).messages[-1]["content"]
    assert len(shown) < len(text) or "target_ratio" in options
    assert is_faithful(shown, text, is_result=role == "tool")


@each_kind
@pytest.mark.parametrize("strategy", [None, SlidingWindowStrategy()])
def test_a_block_is_cut_faithfully(kind, strategy):
    text, manager = texts.text(random.Random(3), 9_000, kind), ContextManager(model="gpt-4o")
    manager.add_block(MemoryBlock("notes", text, max_tokens=400, strategy=strategy))
    shown = manager.get_context()[0]["content"].removeprefix("[notes]\n")
    assert is_faithful(re.sub(r"\A\[Excerpt of notes.*\n", "", shown), text)


class TestArrival:
    RECORDS = json.dumps([{"id": n, "type": "text", "text": "a"} for n in range(30)])

    @pytest.mark.parametrize(
        "text",
        [
            RECORDS,
            json.dumps({"type": "text", "text": "a\n" * 200}),
            json.dumps({"content": json.loads(RECORDS), "published": False}),
            "def f():\r\n\treturn  1  \n\n\n\f" * 30,
            "a\x1b[2K\x1b[1Ab\x1b[?25l",
        ],
    )
    def test_a_result_loses_only_its_colours(self, text):
        assert arrived(text, f"\x1b[1;38:5:9m{text}\x1b[m") == [text, text]

    def test_white_space_is_not_called_no_output(self):
        assert arrived("", " \t\n") == ["(no output)", '(Only white space: " \\t\\n")']

    @pytest.mark.parametrize("sizes", [[2_000], [2_000, 2_000], [1_000] * 4])
    def test_a_quarter_in_a_batch_of_half_is_whole(self, sizes):
        results = [rows(size) for size in sizes]
        assert arrived(*results, budget=8_000) == results

    def test_a_long_call_gives_way_to_its_result(self):
        call = ToolCall("write", {"text": rows(7_000), "lines": [True] * 3})
        said = [AIMessage(tool_calls=[call]), ToolMessage(rows(2_000), call.id)]
        view = thread_of(said, 8_000).view()
        assert view.messages[-1] == said[-1]
        assert view.tokens > 7_800

    def test_a_value_that_the_library_wrote_is_laid_out(self):
        value = ",".join(f'{{"id":{n},"price":1.10,"big":1e400,"rate":{n}.50}}' for n in range(9))
        thread = thread_of(batch(f"Found 9.\n[{value}]", structured=True), 8_000)
        assert thread.messages_for_model()[-1].content.split("\n")[:3] == [
            "Found 9.",
            '9 rows of ["id","rate"], each with {"price":1.10,"big":1e400}',
            "[0,0.50]",
        ]
        assert read(thread, thread[2].id) == thread[2].content

    def test_the_strings_within_it_keep_their_bytes(self):
        file = json.dumps(json.loads(self.RECORDS), indent=2) + "\n\x1b[1m \r\n" + self.RECORDS
        value = json.dumps({"type": "text", "text": file, "line": self.RECORDS})
        view = thread_of(batch(value, structured=True), 96_000).messages_for_model()
        assert file in view[-1].content
        assert json.dumps(self.RECORDS) in view[-1].content
        assert not view[-1].structured  # or a thread made of this view would lay it out again

    @pytest.mark.parametrize(
        "text",
        ["[" * 50_000, "<html>" + "<!--" * 50_000 + "</p>", "a," * 200_000, " " * 10**6 + "a"],
        ids=len,
    )
    def test_awkward_text_is_excerpted(self, text):
        (shown,) = arrived(text, budget=2_000, structured=True)
        assert tokens(shown) <= 500
        assert is_faithful(shown.partition("\n")[2], text)

    def test_likely_noise_gives_way_first(self):
        bars = "".join(f"{n}%|████████| {n}/100\n" for n in range(100))
        script = "".join(f"var item_{n} = {n};\n" for n in range(400))
        log, page = arrived(
            f"{bars}saved to out_7.bin\n{bars}",
            f"<html><script>{script}</script>\n{rows(100)}<script>{script}</script>",
            budget=2_000,
        )
        assert "out_7.bin" in log
        assert page.count("is as it was") >= 10


class TestTheRoomIsUsed:
    @pytest.mark.parametrize(
        ("count", "budget", "room"), [(1, 8_000, 2_000), (4, 8_000, 4_000), (1, 200_000, 50_000)]
    )
    def test_by_results(self, count, budget, room):
        small, *shown = arrived("small", *[rows(budget)] * count, budget=budget)
        assert small == "small"
        assert room * 0.9 < sum(map(tokens, shown)) <= room

    @pytest.mark.parametrize(
        "heading",
        ["# {}", "=== {} ===", '  <file path="{}">', "{}:", "Here is the file {}", "**{}**"],
    )
    @pytest.mark.parametrize("budget", [4_000, 40_000])
    def test_by_a_message_of_many_files_which_keeps_every_name(self, heading, budget):
        rng, names = random.Random(4), [f"src/{a}{b}.py" for a in "abcde" for b in "vwxyz"]
        body = "import os.path\n# See notes.txt\n" + rows(1_500)
        files = [
            f"{heading.format(n)}\n{body}{texts.text(rng, 3_000, texts.code)}\n" for n in names
        ]
        ask = HumanMessage("Review these.\n" + "".join(files) + "What is wrong?")
        view = Thread([ask], compression_max_tokens=budget).view()
        assert view.tokens > budget * 0.68
        assert all(heading.format(name) in view.messages[0].content for name in names)

    def test_a_message_that_was_cut_makes_way_for_results(self):
        thread = Thread([HumanMessage(rows(9_000))], compression_max_tokens=8_000)
        for _ in range(4):
            thread.fit()
            thread.extend(batch(rows(1_900), rows(1_900, "item")))
            assert thread.fit().messages[-2:] == list(thread[-2:])


class TestRecall:
    @pytest.mark.parametrize(
        "spelling",
        [
            "{} to {}",
            "{}-{}",
            "{}..{}",
            "{} – {}",
            "{1} to {0}",
            "messages {} through {}",
            "[Digest of messages {} to {}.]",
            "… 3 turns, {} to {}: get ×3",
        ],
    )
    def test_a_range(self, spelling):
        thread = thread_of([m for n in range(9) for m in batch(rows(300, f"step_{n}"))], 2_000)
        text = read(thread, spelling.format(thread[3].id, thread[8].id))
        assert re.findall(r"^\[(\w+): ", text, re.MULTILINE) == [m.id for m in thread[3:9]]
        assert all(message.content in text for message in thread[3:9])

    def test_other_ways_to_name_messages(self):
        thread = thread_of([AIMessage("one\ntwo", id="my-id"), HumanMessage("three")], 2_000)
        first, last = thread[0].id, thread[2].id
        assert "two" not in thread.recall(f"{first}, {last}")
        assert "two" in thread.recall(f"up to {last}")
        assert "my-id:2: two" in thread.recall(f"{first} to my-id", query="two")
        assert read(thread, "my-id:2") == read(thread, "[my-id left out]", lines="2:9") == "two"
        with pytest.raises(ValueError, match="zz000000"):
            thread.recall(f"{first} to zz000000")

    @pytest.mark.parametrize(("system", "at_once"), [(0, 1), (0, 4), (1_600, 1)])
    def test_a_page_arrives_whole(self, system, at_once):
        text = texts.text(random.Random(5), 6_000, texts.log)
        thread = thread_of([SystemMessage("Hi. " + rows(system)), *batch(text)], 2_000)
        found = list(pages(thread, thread[3].id))
        for start in range(0, 8, at_once):
            thread.extend(batch(*(asked := found[start : start + at_once]), name="recall"))
            assert [m.content for m in thread.fit().messages[-len(asked) :]] == asked

    def test_pages_add_up_though_the_budget_changes_between_them(self):
        thread, found = thread_of(batch(rows(3_000)), 4_000), ""
        for page in pages(thread, thread[2].id):
            found += page.partition("\n")[2]
            thread.compression_max_tokens -= 300
        assert found == thread[2].content

    def test_any_place_in_one_very_long_line_can_be_found_and_read(self):
        line = ",".join(f'{{"sku":"A{n}","price":{n}.10}}' for n in range(50_000))
        thread = thread_of(batch(line), 8_000)
        assert thread.recall(query="A4000").count(f"{thread[2].id}:1: ") > 1
        before, after = marks_in(thread.recall(query='"A30001"'), line)
        shown = thread.recall(thread[2].id, lines=f"1:{before[4]}-1:{after[2]}")
        assert '{"sku":"A30001","price":30001.10}' in shown
        assert len(shown) < 400
