"""Strategies in a thread and in a manager, and what the members of a hybrid owe each other."""

import json
import re

import pytest
from checks import count, fault_in, transcript
from servers import Reply

from longthread import (
    ChatProject,
    ChatSession,
    CompressionStrategy,
    ConfigError,
    ContextManager,
    DeduplicationStrategy,
    DigestStrategy,
    HybridStrategy,
    ImportanceStrategy,
    SlidingWindowStrategy,
    Thread,
    tool,
)
from longthread.wire import dicts

TASK = {"role": "user", "content": "Audit the shop."}
BUDGET = 2_000


def call(n, name, result):
    function = {"name": name, "arguments": json.dumps({"path": f"{name}_{n}.py"})}
    calls = [{"id": f"call_{name}_{n}", "type": "function", "function": function}]
    return [
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": calls[0]["id"], "content": result},
    ]


def listing(n, lines=20):
    return "".join(f"value_{n}_{line} = {line}\n" for line in range(lines))


def work(start, end):
    """Rounds in which the user, a result and a reply each have a secret."""
    for n in range(start, end):
        yield {"role": "user", "content": f"Always use the key SECRET_{n} for part {n}."}
        yield from call(n, "vault", f"Error: SECRET_{n} has expired")
        yield {"role": "assistant", "content": f"I decided to renew SECRET_{n} in part {n}."}
        yield {"role": "user", "content": f"Go on with part {n}."}
        yield from call(n, "read", listing(n))


class Own(CompressionStrategy):
    def __init__(self, function):
        self.function = function

    def compress(self, messages, target_tokens, tokenizer):
        return self.function(messages)


def dropped(messages):
    return [m for m in messages if not re.search("SECRET|vault", json.dumps(m))]


def edited_copies(messages):
    return [{**m, "content": (m["content"] or "").replace("SECRET", "MASKED")} for m in messages]


def edited_in_place(messages):
    for message, copy in zip(messages, edited_copies(messages), strict=True):
        message.update(copy)
    return messages


class Filtered(HybridStrategy):
    def compress(self, messages, target_tokens, tokenizer=None):
        return super().compress(dropped(messages), target_tokens, tokenizer)


class CountedWindow(SlidingWindowStrategy):
    def compress(self, messages, target_tokens, tokenizer=None):
        kept = super().compress(messages, target_tokens, tokenizer)
        return [{"role": "system", "content": f"{len(messages) - len(kept)} left out."}, *kept]


def then_digest(function):
    return HybridStrategy([Own(function), DigestStrategy()])


def add(thread, messages, start=0):
    thread.extend(message for _, message in dicts.read(messages, start=start))


def compacted_views(strategy, rounds=60):
    """The view after each compaction of a long run."""
    manager = ContextManager(BUDGET, strategy, model="gpt-4o")
    manager.add_message(TASK)
    before = []
    for n in range(rounds):
        manager.add_messages(work(n, n + 1))
        view = manager.get_context()
        assert fault_in(view, for_reply=False) is None
        assert count(view) <= BUDGET
        if view[: len(before)] != before:
            yield transcript(view)
        before = view


HIDING = {
    "drops": then_digest(dropped),
    "edits copies": then_digest(edited_copies),
    "edits in place": then_digest(edited_in_place),
    "edits and drops": then_digest(lambda messages: edited_copies(messages)[1:]),
    "nested": HybridStrategy([HybridStrategy([Own(dropped)]), HybridStrategy([DigestStrategy()])]),
    "subclass": Filtered([DigestStrategy()]),
}


class TestHybrid:
    def test_a_digest_alone_would_quote_the_secrets(self):
        assert all("SECRET" in view for view in compacted_views(None))

    @pytest.mark.parametrize("member", HIDING)
    def test_no_digest_brings_back_what_a_member_took_out(self, member):
        views = list(compacted_views(HIDING[member]))
        assert len({tuple(re.findall(r"\[Digest of \w+ (\w+)", view)) for view in views}) > 2
        assert not any("SECRET" in view for view in views)

    @pytest.mark.parametrize("edit", [edited_copies, edited_in_place])
    def test_a_digest_quotes_the_edits(self, edit):
        *_, view = compacted_views(then_digest(edit))
        assert re.search(r"user: Always use the key MASKED_\d+", view)

    def test_what_a_member_adds_stays_beside_the_digest(self):
        added = {"role": "user", "content": "So far the ledger is sound."}
        views = list(compacted_views(then_digest(lambda ms: ms if added in ms else [added, *ms])))
        assert all(view.count(added["content"]) == 1 and "[Digest" in view for view in views)

    def test_a_digest_that_was_dropped_is_not_written_again(self):
        without_digests = Own(lambda ms: [m for m in ms if "[Digest" not in str(m["content"])])
        views = compacted_views(HybridStrategy([without_digests, DigestStrategy()]), 30)
        starts = re.findall(r"\[Digest of messages (\w+)", "".join(views))
        assert len(set(starts)) == len(starts) > 2

    @pytest.mark.parametrize("edit", [edited_copies, edited_in_place])
    def test_a_member_can_edit_the_digest_before_it(self, edit):
        views = list(compacted_views(HybridStrategy([DigestStrategy(900), Own(edit)]), 9))
        assert "MASKED_0 " in views[0]
        assert "SECRET" not in views[0]

    def test_an_edit_that_is_too_long_is_cut_from_its_own_text(self):
        def padded(messages):
            *older, newest = edited_copies(messages)
            return [*older, {**newest, "content": newest["content"] + listing(0, 900)}]

        manager = ContextManager(BUDGET, then_digest(padded))
        manager.add_messages([TASK, *work(0, 9), *call(9, "read", "SECRET_9\n")])
        assert "MASKED_9" in manager.get_context()[-1]["content"]

    def test_after_a_pop_the_members_decide_again(self):
        keeps_secrets = []
        manager = ContextManager(BUDGET, then_digest(lambda m: m if keeps_secrets else dropped(m)))
        manager.add_messages([TASK, *work(0, 12)])
        assert "SECRET" not in transcript(manager.get_context())
        keeps_secrets.append(True)
        manager.pop_message(4)
        assert "SECRET_5" in transcript(manager.get_context())

    @pytest.mark.parametrize("member", ["drops", "edits copies"])
    def test_a_loaded_session_remembers(self, member, agent):
        project = ChatProject.open("shop")
        session = project.new_session("audit", compression_max_tokens=BUDGET)
        thread = ChatSession.load(session_id=session.id, strategy=HIDING[member]).thread
        add(thread, [TASK, *work(0, 12)])
        agent().invoke(thread)
        loaded = ChatSession.load(session_id=session.id, strategy=DigestStrategy()).thread
        assert loaded.messages_for_model() == thread.messages_for_model()
        add(loaded, [m for n in range(100) for m in call(n, "list", listing(n, 3))], start=1_000)
        view = "\n".join(message.content for message in loaded.messages_for_model())
        assert view.count("[Digest") == 1
        assert "SECRET" not in view
        assert "SECRET_3" in loaded.recall(query="SECRET_3")


STRATEGIES = {
    "digest": DigestStrategy(tail_messages=4),
    "window": SlidingWindowStrategy(keep_recent=6),
    "importance": ImportanceStrategy(),
    "duplicates": DeduplicationStrategy(),
    "hybrid": HybridStrategy([DeduplicationStrategy(), ImportanceStrategy(), DigestStrategy()]),
    "own": Own(lambda messages: [{"role": "user", "content": "Summary."}, *messages[-4:]]),
    "subclass": CountedWindow(keep_recent=6),
}


class TestThread:
    @pytest.mark.parametrize("name", STRATEGIES)
    def test_it_keeps_what_a_manager_keeps(self, name):
        messages = [TASK, *work(0, 12)]
        manager = ContextManager(BUDGET, STRATEGIES[name], tokenizer=None, model="gpt-4")
        manager.add_messages(messages)
        thread = Thread(
            strategy=STRATEGIES[name],
            compression_max_tokens=BUDGET,
            model_view_encoder="cl100k_base",
        )
        add(thread, messages)
        assert dicts.to_dicts(thread.messages_for_model()) == manager.get_context()
        assert len(thread) == len(messages) > len(manager.get_context())

    @pytest.mark.parametrize("name", STRATEGIES)
    def test_an_agent_follows_it(self, name, agent, server):
        @tool
        def read(n: int) -> str:
            """Read a part."""
            return listing(n)

        server.window = BUDGET
        server.say(*(Reply(calls=[("read", {"n": n})]) for n in range(30)), "Done.")
        thread = Thread(strategy=STRATEGIES[name], compression_max_tokens=BUDGET)
        add(thread, [TASK])
        assert agent(tools=[read]).invoke(thread).content == "Done."
        sent = "\n".join(transcript(request["messages"]) for request in server.requests)
        assert server.refusals == []
        assert ("[Digest" in sent) == (name == "digest")
        assert ("Summary." in sent) == (name == "own")
        assert (" left out." in sent) == (name == "subclass")

    @pytest.mark.parametrize(("name", "notes"), [("window", 0), ("own", 0), ("digest", 1)])
    def test_a_note_is_asked_for_only_with_a_digest(self, name, notes, agent, server):
        thread = Thread(
            strategy=STRATEGIES[name], compression_max_tokens=BUDGET, compression_prompt=True
        )
        add(thread, [TASK, *work(0, 12)])
        agent().invoke(thread)
        assert len(server.requests) == 1 + notes

    @pytest.mark.parametrize("strategy", ["window", SlidingWindowStrategy])
    def test_what_is_no_strategy_is_refused_at_once(self, strategy):
        with pytest.raises(ConfigError, match="strategy"):
            Thread(strategy=strategy)


class TestSubclass:
    def test_the_built_in_leaves_a_result_whole_that_arrived_whole(self):
        manager = ContextManager(BUDGET, CountedWindow(), model="gpt-4o")
        manager.add_messages([TASK, *work(0, 12), *call(12, "read", listing(12, 48))])
        assert manager.get_context()[-1]["content"] == listing(12, 48)

    def test_recall_knows_the_ids_in_its_digests(self):
        manager = ContextManager(BUDGET, Filtered([DigestStrategy()]), model="gpt-4o")
        manager.add_messages([TASK, *work(0, 12)])
        lines = re.findall(r"(\w+) read\(path=read_(\d+)", transcript(manager.get_context()))
        assert lines
        assert all(listing(n) in manager.recall(id) for id, n in lines)
