import copy
import json
import warnings

import anthropic
import openai
import pydantic
import pytest
from checks import count, fault_in, transcript
from hypothesis import given, settings
from hypothesis import strategies as st
from servers import Reply

from longthread import (
    BudgetError,
    CompressionStrategy,
    ConfigError,
    ContextManager,
    ContextOverflowError,
    ContextWarning,
    DeduplicationStrategy,
    DigestStrategy,
    HybridStrategy,
    ImportanceStrategy,
    MemoryBlock,
    MessageError,
    OverflowPolicy,
    SlidingWindowStrategy,
)

SYSTEM, TASK = {"role": "system", "content": "Be careful."}, {"role": "user", "content": "Fix it."}


def say(role, content):
    return {"role": role, "content": content}


def step(n, size=20, calls=1):
    ids = [f"call_{n}_{i}" for i in range(calls)]
    function = {"name": "read", "arguments": json.dumps({"path": f"file_{n}.py"})}
    return [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": id, "type": "function", "function": function} for id in ids],
        },
        *(
            {"role": "tool", "content": f"value_{n} = {n}\n" * size, "tool_call_id": id}
            for id in ids
        ),
    ]


def filled(steps=30, max_tokens=1_000, **settings):
    manager = ContextManager(max_tokens, model="gpt-4o", **settings)
    manager.add_messages([SYSTEM, TASK, *(message for n in range(steps) for message in step(n))])
    return manager


class Custom(CompressionStrategy):
    def __init__(self, function):
        self.function = function

    def compress(self, messages, target_tokens, tokenizer):
        assert tokenizer.count_messages_tokens(messages) > tokenizer.count_message_tokens(TASK)
        return self.function(messages)


STRATEGIES = [
    None,
    SlidingWindowStrategy(keep_recent=3),
    ImportanceStrategy(),
    DeduplicationStrategy(),
    HybridStrategy([DeduplicationStrategy(), Custom(lambda ms: ms[1:]), DigestStrategy()]),
    Custom(lambda ms: []),
    Custom(lambda ms: ms[::-1] * 2),
    Custom(lambda ms: [m for m in ms if m["role"] == "tool"]),
    Custom(lambda ms: [say("system", "Summary " * 50), say("user", ""), *copy.deepcopy(ms[-3:])]),
    Custom(lambda ms: [{**m, "content": "long " * 900} if m["role"] == "tool" else m for m in ms]),
]
steps = st.lists(st.tuples(st.sampled_from([0, 3, 40, 900]), st.integers(0, 3)), max_size=14)


@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=15)
@given(steps=steps, budget=st.sampled_from([250, 1_000]))
def test_every_strategy_gives_valid_requests_that_fit(strategy, steps, budget):
    manager = filled(0, budget, strategy=strategy)
    added = [SYSTEM, TASK]
    for n, (size, calls) in enumerate(steps):
        for message in step(n, size, calls) if calls else [say("user", f"Also {n}.")]:
            manager.add_message(message)
            added.append(message)
            context = manager.get_context()
            assert fault_in(context, for_reply=False) is None
            assert count(context) <= budget
            assert SYSTEM in context
            assert TASK in context
    assert manager.messages == added


def test_what_fits_comes_back_as_it_was_given_and_is_not_shared():
    messages = [
        {"role": "developer", "content": "Rules.", "mine": {"a": [1]}},
        {"role": "user", "content": [{"type": "text", "text": "Hi", "cache": True}], "name": "ada"},
        *step(1),
    ]
    manager = ContextManager()
    manager.add_messages(given := copy.deepcopy(messages))
    given[0]["mine"]["a"].append(2)
    manager.get_context()[1]["content"][0]["text"] = "changed"
    assert manager.get_context() == messages


def test_the_same_history_gives_the_same_view():
    assert filled().get_context() == filled().get_context()


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("hello", "message 3: it must be an object"),
        ({"content": "a"}, "message 3: role"),
        ({"role": "user", "content": 5}, "message 3: content"),
        ({"role": "user", "content": [{"type": "text"}]}, r"message 3: content\[0\].text"),
        ({"role": "tool", "tool_call_id": 7}, "message 3: tool_call_id"),
        (
            {"role": "assistant", "tool_calls": [{"id": "1"}]},
            r"message 3: tool_calls\[0\].function.name",
        ),
        ({"role": "user", "content": [{"type": "tool_result"}]}, "format 'anthropic'"),
        ({"role": "user", "x": json.loads("[" * 500 + "]" * 500)}, "nested"),
    ],
)
def test_a_malformed_message_is_named_and_changes_nothing(message, words):
    manager = filled(0)
    with pytest.raises(MessageError, match=words):
        manager.add_messages([say("assistant", "fine"), message])
    assert manager.get_context() == [SYSTEM, TASK]


def test_inside_an_openai_sdk_loop(server):
    server.window = 1_500
    server.say(*(Reply(calls=[("read", {"n": n})]) for n in range(30)))
    server.say(Reply(calls=[("recall", {"query": "value_2 "})]), "Done.")
    manager = filled(0, 1_500)
    manager.tools.append(manager.recall_tool)
    with openai.OpenAI(base_url=server.url, api_key="none") as client:
        while True:
            reply = (
                client.chat.completions.create(
                    model="m", messages=manager.get_context(), tools=manager.tools
                )
                .choices[0]
                .message
            )
            manager.add_message(reply)
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                arguments = json.loads(call.function.arguments)
                is_recall = call.function.name == "recall"
                text = (
                    manager.recall(**arguments) if is_recall else step(arguments["n"])[1]["content"]
                )
                manager.add_message({"role": "tool", "tool_call_id": call.id, "content": text})
    assert server.refusals == []
    assert "value_2 = 2" in server.requests[-1]["messages"][-1]["content"]


class TestAnthropicFormat:
    @staticmethod
    def reply(n):
        content = [
            {"type": "thinking", "thinking": "Hm.", "signature": f"s{n}"},
            {"type": "tool_use", "id": f"toolu_{n}", "name": "read", "input": {"n": n}},
            {"type": "text", "text": "Reading."},
        ]
        return say("assistant", content)

    @staticmethod
    def result(n):
        block = {"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": f"value_{n}\n" * 30}
        return say("user", [block])

    def test_it_round_trips(self):
        result = self.result(1)
        result["content"][0] |= {"is_error": True, "cache_control": {"type": "ephemeral"}}
        result["content"].append({"type": "text", "text": "Hurry."})
        manager = ContextManager(format="anthropic")
        manager.add_messages([SYSTEM, TASK, self.reply(1), result])
        assert (manager.system, manager.get_context()) == (
            "Be careful.",
            [TASK, self.reply(1), result],
        )

    def test_thinking_stays_only_after_the_prefix_that_it_was_signed_with(self):
        manager = ContextManager(2_000, model="claude-sonnet-5-6", format="anthropic")
        manager.add_message(TASK)
        prefixes, schema = {}, pydantic.TypeAdapter(anthropic.types.MessageParam)
        for n in range(30):
            context = prefixes[f"s{n}"] = manager.get_context()
            for place, message in enumerate(context):
                checked = schema.validate_python(message)
                for block in [] if isinstance(message["content"], str) else checked["content"]:
                    if block["type"] == "thinking":
                        assert context[:place] == prefixes[block["signature"]]
            if n and context[:-2] == prefixes[f"s{n - 1}"]:
                assert context[-2] == self.reply(n - 1)
            response = anthropic.types.Message.construct(type="message", id="m", **self.reply(n))
            manager.add_messages([response, self.result(n)])
        assert "Digest" in str(context)


class TestStrategies:
    def test_a_window_keeps_the_newest(self):
        context = filled(strategy=SlidingWindowStrategy(keep_recent=5)).get_context()
        assert context == [SYSTEM, TASK, *step(28), *step(29)]

    def test_a_window_can_let_go_of_the_pins(self):
        chat = [SYSTEM, TASK, say("assistant", "a"), say("user", "b")]
        strategy = SlidingWindowStrategy(keep_system=False, keep_recent=1, keep_first_user=False)
        assert strategy.compress(chat, 500) == chat[-1:]

    def test_importance_goes_by_role(self):
        chat = [
            TASK,
            *(say(role, f"{role} {n} " * 20) for n in range(9) for role in ("assistant", "user")),
        ]
        kept = ImportanceStrategy(recency_decay=1).compress(chat, 600)
        flipped = ImportanceStrategy(recency_decay=1, user_weight=0.1).compress(chat, 600)
        assert {m["role"] for m in kept} == {"user"}
        assert {m["role"] for m in flipped[1:-1]} == {"assistant"}

    @pytest.mark.parametrize(("keep_latest", "gone"), [(True, 1), (False, 6)])
    def test_only_true_repeats_are_duplicates(self, keep_latest, gone):
        long = (
            "the deploy of the service went well and all of its checks have been passing since then"
        )
        texts = [
            long,
            "I prefer tabs over spaces",
            "I prefer spaces over tabs",
            f"{long} -1",
            f"{long} 1",
            long,
            f"{long} too",
            "yes",
            "yes",
        ]
        chat = [TASK, *(say("assistant", text) for text in texts), say("user", "Thanks.")]
        assert (
            DeduplicationStrategy(keep_latest=keep_latest).compress(chat, 900)
            == chat[:gone] + chat[gone + 1 :]
        )

    def test_a_threshold_drops_what_a_later_turn_starts_with(self):
        text = "The deploy went well, and all of its checks have passed."
        chat = [TASK, say("assistant", text), say("assistant", f"{text} Good."), say("user", "Hi")]
        assert DeduplicationStrategy().compress(chat, 900) == chat
        assert DeduplicationStrategy(0.85).compress(chat, 900) == [TASK, *chat[2:]]

    def test_your_own_can_edit_and_add(self):
        def shrink(messages):
            older = [
                {**m, "content": "gone"} if m["role"] == "tool" else m for m in messages[-4:-2]
            ]
            return [*messages[:2], say("user", "Summary."), *older, *messages[-2:]]

        manager = filled(strategy=Custom(shrink))
        assert [m["content"] for m in manager.get_context()[2:5]] == ["Summary.", None, "gone"]
        assert "value_28 = 28" in manager.recall(query="value_28")


class TestPolicies:
    def test_warn_does_not_fit(self):
        with pytest.warns(ContextWarning, match="of 1,000"):
            manager = filled(overflow_policy=OverflowPolicy.WARN)
        assert manager.get_context() == manager.messages
        assert manager.usage_percent > 100
        manager.compress()
        assert not manager.is_near_overflow()

    def test_error_keeps_the_message(self):
        manager = filled(0, overflow_policy="error")
        with pytest.raises(OverflowError, match="over its limit"):
            manager.add_message(say("assistant", "word " * 2_000))
        assert manager.pop_message()["role"] == "assistant"
        assert manager.get_context() == [SYSTEM, TASK]

    def test_truncate_writes_no_digest(self):
        manager = filled(overflow_policy=OverflowPolicy.TRUNCATE)
        context = manager.get_context()
        assert context[2:] == manager.messages[2 - len(context) :]

    def test_a_threshold_compresses_early(self):
        assert filled(5).token_count > 500 >= filled(5, overflow_threshold=0.5).token_count


class TestBlocks:
    def test_an_update_that_could_never_be_sent_is_refused_at_once(self):
        manager = filled(1)
        manager.add_block(MemoryBlock("rules", "Be kind.", max_tokens=50, priority=1))
        with pytest.raises(BudgetError, match=r"'rules' has 9.. tokens and room for 50"):
            manager.update_block("rules", "word " * 900)
        assert manager.get_context()[0]["content"] == "[rules]\nBe kind."

    def test_they_lead_by_priority_and_outlive_clear(self):
        manager = filled(1)
        manager.add_block(MemoryBlock("profile", "Likes Python.", priority=0.9))
        manager.add_block(MemoryBlock("rules", "Be kind.", priority=1, read_only=True))
        manager.get_context()
        manager.update_block("profile", "Likes Rust.")
        manager.clear()
        assert [m["content"] for m in manager.get_context()] == [
            "[rules]\nBe kind.",
            "[profile]\nLikes Rust.",
        ]
        with pytest.raises(ConfigError, match="read-only"):
            manager.update_block("rules", "")

    @pytest.mark.parametrize("strategy", [None, SlidingWindowStrategy(keep_first_user=False)])
    def test_limits_are_enforced(self, strategy):
        manager = ContextManager(model="gpt-4o")
        notes = "\n".join(f"Note {n} says something worth keeping." for n in range(200))
        manager.add_block(MemoryBlock("notes", notes, max_tokens=100, strategy=strategy))
        with pytest.warns(ContextWarning, match="'notes'"):
            context = manager.get_context()
        assert count(context) <= 110
        assert "Note 199" in transcript(context)
        assert "Note 77 " in manager.recall("notes", lines="78")
        manager.blocks["notes"].priority = 1
        with pytest.raises(BudgetError, match="'notes'"):
            manager.get_context()

    def test_a_block_does_not_answer_a_search_of_the_messages(self):
        manager = filled(3)
        manager.add_block(MemoryBlock("None", "Nothing yet."))
        assert "value_2 = 2" in manager.recall(query="value_2")
        assert "Nothing yet." in manager.recall("None")

    def test_the_conversation_block_governs_the_messages(self):
        manager = filled(max_tokens=100_000)
        manager.add_block(
            MemoryBlock(
                "conversation", max_tokens=900, strategy=SlidingWindowStrategy(keep_recent=2)
            )
        )
        assert manager.get_context() == [SYSTEM, TASK, *step(29)]


def test_tokenizers_by_model_and_by_callable():
    def size(**settings):
        manager = ContextManager(**settings)
        manager.add_message(say("user", "one two three"))
        return manager.token_count

    assert (size(model="gpt-4"), size(model="claude-3")) == (7, 11)
    assert (size(tokenizer=len), size(tokenizer=str.split)) == (17, 7)
    with warnings.catch_warnings(action="ignore"):
        assert len(transcript(filled(tokenizer=lambda text: 2 * len(text)).get_context())) <= 500


def test_the_work_of_counting_grows_with_the_messages_and_no_faster():
    def characters_counted(steps):
        sizes = []
        manager = ContextManager(
            4_000, tokenizer=lambda text: sizes.append(len(text)) or len(text) / 4
        )
        manager.add_message(TASK)
        for n in range(steps):
            manager.add_messages(step(n, size=5))
            manager.get_context()
        return sum(sizes)

    assert characters_counted(5_000) < 12 * characters_counted(500)


@pytest.mark.parametrize("format", ["openai", "anthropic"])
class TestWithAnSdk:
    @staticmethod
    def send(server, manager):
        if manager.format == "openai":
            with openai.OpenAI(base_url=server.url, api_key="k") as client:
                return client.chat.completions.create(model="m", messages=manager.get_context())
        with anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="k") as client:
            return client.messages.create(model="m", max_tokens=9, messages=manager.get_context())

    def test_a_whole_response_corrects_the_counts(self, server, format):
        manager, server.inflation = ContextManager(3_000, format=format), 2
        for n in range(40):
            manager.add_message(say("user", f"Point {n}. " + "And so on. " * 20))
            manager.add_message(self.send(server, manager))
        assert 2_400 < max(server.sizes) <= 3_000
        assert manager.messages[-1]["content"] in ("ok", [{"type": "text", "text": "ok"}])

    def test_a_refused_request_is_made_smaller(self, server, format):
        manager, server.window = ContextManager(50_000, format=format), 1_000
        for n in range(21):
            manager.add_message(say(("user", "assistant")[n % 2], f"Point {n}. " * 30))
        with pytest.raises(Exception, match="maximum context") as refusal:
            self.send(server, manager)
        assert manager.back_off(refusal.value)
        manager.add_messages([self.send(server, manager), say("user", "More. " * 200)])
        self.send(server, manager)
        assert server.refusals == ["overflow"]
        assert not manager.back_off(KeyError("no refusal"))


def test_a_block_that_changes_after_backing_off_is_sent():
    manager = filled()
    manager.add_block(MemoryBlock("plan", "Old."))
    manager.get_context()
    assert manager.back_off(ContextOverflowError("too long"))
    manager.update_block("plan", "New.")
    assert manager.system.startswith("[plan]\nNew.")
