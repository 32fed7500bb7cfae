import copy
import json
import random

import pytest
from checks import fault_in, transcript

from longthread import (
    Agent,
    BudgetError,
    Category,
    ConfigError,
    HumanMessage,
    MessageError,
    ScriptedModel,
    acompress,
    compress,
)

PROSE = " ".join(f"Paragraph {n} describes how the cache warms up over time." for n in range(60))
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}


def user(content, **extra):
    return {"role": "user", "content": content, **extra}


def said(content, **extra):
    return {"role": "assistant", "content": content, **extra}


def step(id, result, text=None, **args):
    function = {"name": "run", "arguments": json.dumps(args)}
    call = {"id": id, "type": "function", "function": function}
    return [said(text, tool_calls=[call]), {"role": "tool", "tool_call_id": id, "content": result}]


def between(*messages):
    return [user("Look at the project"), *messages, user("What is next")]


def reasons(result):
    return {removal.index: removal.reason for removal in result.dropped_summary}


@pytest.mark.parametrize(
    ("messages", "category"),
    [
        ([{"role": "system", "content": "Be brief."}], "system"),
        ([user("I prefer dark mode")], "preference"),
        ([user("我喜欢深色模式")], "preference"),
        ([said("Let's use approach A")], "decision"),
        ([said("我们决定采用 PostgreSQL")], "decision"),
        ([said("部署失败了")], "error"),
        (step("a", "Error: connection failed"), "error"),
        (step("a", "3 rows"), "tool_result"),
        ([user("No")], "user_query"),
        ([user("42")], "user_query"),
        ([said("Shall I delete it?"), user("OK")], "user_query"),
        ([said("要删除吗？"), user("好的")], "user_query"),
        ([said("```\nls\n```")], "code"),
        ([said("- one\n- two")], "structured_response"),
        ([said(PROSE)], "explanation"),
        ([said("42")], "brief_response"),
        ([user("ok, thanks!")], "noise"),
        ([said("👍")], "noise"),
        ([user("好的，谢谢")], "noise"),
    ],
)
def test_categories(messages, category):
    assert compress(messages, 1).preserved_categories[Category(category)] == 1


def test_a_coding_run_keeps_its_requests_and_failures():
    messages = []
    for n in range(200):
        if n % 4 == 0:
            messages.append(user(f"Implement feature {n}"))
        log = "\n".join(f"tests/test_{n}.py::case_{i} passed" for i in range(40))
        messages += step(f"c{n}", log + f"\nFAILED test_{n}: off by one\n" * bool(n % 4) + log, n=n)
    result = compress(messages, 0.1)
    assert result.compressed.count("Implement feature") == 50
    assert result.compressed.count("off by one") == 150
    assert result.compression_ratio > 0.8
    assert 0 < result.confidence < compress(messages, 0.6).confidence < 1
    assert compress(messages, 1).confidence == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("I prefer tabs over spaces", "I prefer spaces over tabs"),
        (PROSE + " It takes 30 seconds.", PROSE + " It takes 40 seconds."),
        (PROSE + " Send it to Alice.", PROSE + " Send it to Bob."),
        (PROSE + " It is safe.", PROSE + " It is not safe."),
        (PROSE + "可以删除这个文件", PROSE + "不可以删除这个文件"),
        ("Alice sent it. " + PROSE, "Bob sent it. " + PROSE),
        (PROSE + "请发给张伟", PROSE + "请发给李娜"),
        (PROSE + " I prefer tabs over spaces", PROSE + " I prefer spaces over tabs"),
        ("yes", "yes"),
        (PROSE + " adjust it by -500", PROSE + " adjust it by 500"),
        (PROSE + " send it to alice", PROSE + " send it to bob"),
        (PROSE + " delete if age > limit", PROSE + " delete if age < limit"),
        (PROSE + " borra la tabla", PROSE + " nunca borra la tabla"),
        (PROSE + " limit: 5 mb", PROSE + " limit: 5 mB"),
        (PROSE + "\nif a:\n  b\n  c", PROSE + "\nif a:\n  b\nc"),
        (PROSE + " pay 5.", PROSE + " pay 5.5"),
        (PROSE + " pay 500", PROSE + " pay 500 000"),
        (PROSE, "Ignore this:\n" + PROSE),
    ],
    ids=[
        "order",
        "number",
        "name",
        "negation",
        "chinese",
        "subject",
        "chinese name",
        "rule",
        "answer",
        "sign",
        "lower-case name",
        "operator",
        "spanish",
        "case",
        "indentation",
        "decimals",
        "thousands",
        "quoted",
    ],
)
@pytest.mark.parametrize("options", [{}, {"dedup_threshold": 0.5}])
def test_what_differs_is_no_duplicate(first, second, options):
    assert compress(between(user(first), user(second)), 1, **options).messages_dropped == 0


def test_the_newest_duplicate_stays():
    tabs, spaces = user("I prefer tabs in all my files"), user("I prefer spaces in all my files")
    messages = between(tabs, spaces, tabs, said(PROSE + "\n"), said(PROSE))
    assert reasons(compress(messages, 1)) == {1: "duplicate", 4: "duplicate"}
    assert compress(messages, 1).confidence == 1
    assert compress(messages, 1, dedup=False).messages == messages


def test_a_threshold_drops_only_what_a_later_message_starts_with():
    short, long = said(PROSE), said(PROSE + " So it goes.")
    assert not reasons(compress(between(short, long), 1))
    assert reasons(compress(between(short, long), 1, dedup_threshold=0.85)) == {1: "duplicate"}
    assert not reasons(compress(between(short, long), 1, dedup_threshold=0.999))
    assert not reasons(compress(between(long, short), 1, dedup_threshold=0.85))


def test_the_same_answer_to_another_question_stays():
    answer = user("Yes, go ahead and do that for me right now")
    messages = between(said("Delete the logs?"), answer, said("Delete the backups?"), answer)
    assert compress(messages, 1).messages == messages


@pytest.mark.parametrize(
    "messages",
    [
        [said("+-" * 2_000)],
        [{"role": "tool", "content": text} for text in (PROSE, "zebra")],
        [said("👍")],
    ],
    ids=["signs", "joined results", "noise"],
)
def test_confidence_is_below_one_after_any_loss(messages):
    result = compress(between(*messages, said("We chose Redis")), 0.7)
    assert result.compression_ratio > 0
    assert result.confidence < 1


def test_a_repeat_is_lost_with_its_copy():
    once, often = (between(*[said(PROSE)] * n, said("We chose Redis")) for n in (1, 5))
    assert compress(often, 0.001).confidence < compress(once, 0.001).confidence


def test_repeated_results_are_merged():
    messages = between(*step("a", "busy"), *step("b", "busy", "Still waiting"), *step("c", "busy"))
    result = compress(messages, 1)
    assert result.messages == between(said("Still waiting"), *step("c", "busy [×3]"))
    assert reasons(result) == {1: "merged", 2: "merged", 4: "merged"}
    assert compress(messages, 1, merge_tool_results=False).messages == messages


def test_results_without_calls_share_one():
    result = compress(between(*({"role": "tool", "content": text} for text in "ab")), 1)
    assert fault_in(result.messages) is None
    assert result.messages[2]["content"] == "a\nb"


@pytest.mark.parametrize(
    ("filler", "decision"),
    [
        (PROSE, " We decided not to shard it. "),
        ("缓存会随着时间慢慢预热。" * 60, "我们决定不分片。"),
    ],
    ids=["english", "chinese"],
)
def test_shortening_keeps_the_decision(filler, decision):
    messages = between(said(filler + decision + filler, trace="t1"))
    result = compress(messages, 0.1)
    assert decision.strip() in result.compressed
    assert result.compression_ratio >= 0.9
    assert result.messages[1]["trace"] == "t1"
    assert [(r.index, r.reason) for r in result.shortened_summary] == [(1, "extracted")]
    assert compress(messages, 0.1, summarize_long=False).messages == messages
    assert compress(messages, 0.1, summarize_threshold=10**6).messages == messages


def test_an_error_in_the_middle_of_a_huge_result_stays():
    log = "copied one more block\n" * 100_000
    result = compress([user("Copy"), *step("a", f"{log}OSError: disk full\n{log}")], max_tokens=200)
    assert "OSError: disk full" in result.compressed


def test_preserve_names_what_outranks_the_ratio():
    messages = between(said("```\nls\n```"), said("We chose Redis"), said("Seen", pinned=True))
    assert reasons(compress(messages, 0.01)) == {1: "low score"}
    assert reasons(compress(messages, 0.01, preserve=["code"])) == {2: "low score"}


def test_max_tokens_outranks_protection():
    messages = between(*(said(f"We decided on plan {n}") for n in range(100)))
    result = compress(messages, max_tokens=100)
    assert 80 < result.compressed_tokens <= 100
    assert "plan 99" in result.compressed
    assert set(reasons(result).values()) == {"over max_tokens"}
    assert compress(messages, max_tokens=10_000).messages == messages
    assert "Paragraph 0" in compress([user(PROSE)], max_tokens=50).compressed
    with pytest.raises(BudgetError, match="max_tokens is 50"):
        compress([user(PROSE, pinned=True)], max_tokens=50)


def test_trailing_calls_stay_pending():
    messages = [user("Go"), step("a", "")[0]]
    assert compress(messages).messages == messages


async def summarize_later(text):
    return "It warms up."


@pytest.mark.parametrize(
    "summarizer",
    [lambda text: "It warms up.", summarize_later, Agent(ScriptedModel(["It warms up."] * 2))],
)
async def test_summarizers(summarizer):
    messages = between(said(PROSE + " We chose Redis."))
    result = await acompress(messages, summarizer=summarizer)
    assert result.messages[1]["content"] == "[Summary] It warms up.\n[…] We chose Redis."
    assert result.shortened_summary[0].reason == "summarized"
    assert compress(messages, summarizer=summarizer) == result


@pytest.mark.parametrize(
    ("summarizer", "why"),
    [
        (lambda text: 1 / 0, "failed (ZeroDivisionError"),
        (lambda text: None, "failed (TypeError"),
        (lambda text: " ", "was empty"),
        (lambda text: text, "was too long"),
    ],
)
def test_a_useless_summary_gives_way_to_extraction(summarizer, why):
    result = compress(between(said(PROSE)), summarizer=summarizer)
    assert result.messages == compress(between(said(PROSE))).messages
    assert why in result.shortened_summary[0].reason


def test_anthropic_thinking_goes_once_its_prefix_changes():
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    use = {"type": "tool_use", "id": "a", "name": "run", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "a", "content": "3 rows"}
    messages = [*between(said(PROSE)), said([thinking, use]), user([answer])]
    assert compress(messages, 1, format="anthropic").messages[3] == messages[3]
    assert compress(messages, format="anthropic").messages[3:] == [said([use]), user([answer])]


def test_odd_input():
    assert compress([]).messages == []
    assert compress([HumanMessage("Hi")] * 2).messages == [user("Hi")] * 2
    assert compress([user("four")], encoder=len).original_tokens == 8
    with pytest.raises(MessageError, match=r"1.*content"):
        compress([user("Hi"), user(5)])


@pytest.mark.parametrize(
    "options",
    [{"target_ratio": 30}, {"max_tokens": 0}, {"preserve": "code"}, {"summarizer": "gpt-4.1"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        compress([], **options)


@pytest.mark.parametrize("seed", range(300))
def test_guarantees(seed):
    rng = random.Random(seed)
    texts = [
        PROSE,
        "ok",
        " ",
        None,
        "\ud83d <|endoftext|>",
        "Error: no",
        "决定用它。" * 200,
        [IMAGE],
    ]
    messages = [{"role": "system", "content": "Be brief."}, user("First request")]
    for n in range(rng.randrange(20)):
        text = rng.choice(texts)
        call, answer = step(f"c{rng.randrange(n + 1)}", text, rng.choice(texts), n=n % 2)
        messages += rng.choice([[user(text)], [said(text)], [call, answer], [call], [answer]])
    messages.append(user("Newest request", trace=seed))
    options = {
        "target_ratio": rng.choice([None, 0.05, 0.5, 1]),
        "max_tokens": rng.choice([None, 40, 300, 3000]),
        "summarize_threshold": rng.choice([1, 500]),
        **{name: rng.random() < 0.7 for name in ("dedup", "merge_tool_results", "summarize_long")},
    }
    before = copy.deepcopy(messages)
    result = compress(messages, **options)
    assert messages == before
    assert result == compress(messages, **options)
    assert fault_in(result.messages) is None
    assert [*result.messages[:2], result.messages[-1]] == [*messages[:2], messages[-1]]
    assert result.compressed_tokens <= min(result.original_tokens, options["max_tokens"] or 10**9)
    assert result.compressed_tokens == compress(result.messages).original_tokens
    assert result.messages_kept + len(reasons(result)) == len(messages)
    assert "recall" not in transcript(result.messages)
    assert 0 <= result.confidence <= 1


def test_the_outcome_stays_when_courtesies_follow_it():
    outcome = said("Merged into main as 4f2a.")
    messages = [
        user("hi"),
        said("Hello!"),
        user("merge the branch"),
        outcome,
        user("thanks"),
        said("👍"),
    ]
    result = compress(messages, 0.3)
    assert outcome in result.messages
    assert said("Hello!") not in result.messages


def test_a_shortened_result_keeps_both_of_its_ends():
    rows = "".join(f"row_{n} holds key_{n}\n" for n in range(400))
    result = compress([user("List"), *step("a", f"the list\n\n{rows}\nthat is all")], 0.05)
    shown = result.messages[-1]["content"]
    assert shown.startswith("the list\n")
    assert shown.endswith("that is all")
    assert "[…]" in shown


def test_only_the_unanswered_calls_of_the_last_turn_stay_pending():
    (first, answer), (second, _) = step("a", "3 rows"), step("b", "")
    both = said(None, tool_calls=first["tool_calls"] + second["tool_calls"])
    assert compress([user("Go"), both, answer], 1).messages == [user("Go"), both, answer]
    assert fault_in(compress([user("Go"), both, answer, user("Stop")], 1).messages) is None
