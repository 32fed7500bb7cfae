"""A thread's options, its strategy above all, through sessions, exports and pickles."""

import json
import pickle
from pathlib import Path

import pytest

from longthread import (
    AIMessage,
    ChatProject,
    ChatSession,
    ContextWarning,
    DeduplicationStrategy,
    DigestStrategy,
    HumanMessage,
    HybridStrategy,
    ImportanceStrategy,
    SlidingWindowStrategy,
    StorageError,
    Thread,
    ToolResultHideRule,
)

BUILT_IN = [
    DigestStrategy(),
    DigestStrategy(tail_messages=2),
    SlidingWindowStrategy(keep_recent=None, keep_first_user=False),
    ImportanceStrategy(system_weight=0.5),
    HybridStrategy([DeduplicationStrategy(0.9), HybridStrategy([SlidingWindowStrategy()])]),
]


class Newest:
    def compress(self, messages, target_tokens, tokenizer):
        return messages[-2:]


class Window(SlidingWindowStrategy):
    pass


def overflowing(**options):
    session = ChatProject.open("p").open_session("s", compression_max_tokens=400, **options)
    for step in range(30):
        session.append(HumanMessage(f"What is in box {step} of the second shelf?"))
        session.append(AIMessage(f"Box {step} holds {step * 7} screws and some washers."))
    return session


def shown(thread):
    return [message.content for message in thread.messages_for_model()]


def imported(**stored):
    ChatSession.incognito().export("s.json")
    whole = json.loads(Path("s.json").read_text()) | {"options": stored}
    Path("s.json").write_text(json.dumps(whole))
    return ChatSession.import_from("s.json")


@pytest.mark.parametrize("strategy", BUILT_IN, ids=lambda s: type(s).__name__)
def test_a_built_in_strategy_is_kept(db, strategy):
    session = overflowing(strategy=strategy)
    view = shown(session.thread)
    session.export("s.json")
    for thread in (
        ChatSession.load(session.id).thread,
        ChatSession.import_from("s.json", name="copy").thread,
        pickle.loads(pickle.dumps(session.thread)),
    ):
        assert (thread.strategy, shown(thread)) == (strategy, view)


@pytest.mark.parametrize("own", [Newest(), Window(), HybridStrategy([DigestStrategy(), Newest()])])
def test_a_class_of_your_own_must_be_given_again(db, own):
    session = overflowing(strategy=own)
    view = shown(session.thread)
    with pytest.warns(ContextWarning, match="pass strategy="):
        without = ChatSession.load(session.id)
    assert without.thread.strategy is None
    without.thread.persist_tool_hides = True
    without.export("s.json")
    with pytest.warns(ContextWarning, match="pass strategy="):
        ChatSession.import_from("s.json", name="copy")
    assert shown(ChatSession.load(session.id, strategy=own).thread) == view
    assert shown(pickle.loads(pickle.dumps(session.thread))) == view


def test_a_strategy_that_is_set_later_is_stored(db):
    session = overflowing()
    for strategy in (SlidingWindowStrategy(keep_recent=4), None):
        session.thread.strategy = strategy
        assert ChatSession.load(session.id).thread.strategy == strategy


def test_a_stored_tail_gives_way_to_a_strategy():
    first = overflowing()
    second = ChatSession.load(first.id)
    first.thread.compression_tail_tokens = 50
    assert ChatSession.load(first.id, strategy=Window()).thread.strategy == Window()
    second.thread.strategy = ImportanceStrategy()
    assert ChatSession.load(first.id).thread.strategy == ImportanceStrategy()


@pytest.mark.parametrize(
    "strategy",
    [
        "digest",
        {"type": "os.system"},
        {"type": "digest", "tail_tokens": "many"},
        {"type": "hybrid", "strategies": [5]},
    ],
)
def test_an_export_with_a_malformed_strategy_is_refused(strategy):
    with pytest.raises(StorageError, match=r"s\.json: options"):
        imported(strategy=strategy)


def test_loosely_typed_options_of_the_first_release_still_load():
    rule = {"tool_name": "read", "scope": None, "min_tokens_to_hide": None, "keep_latest": 2.0}
    thread = imported(auto_append_tool_calls=None, tool_hide_rules=[rule]).thread
    rules = [ToolResultHideRule("read", keep_latest=2)]
    assert thread.options == Thread(auto_append_tool_calls=False, tool_hide_rules=rules).options
