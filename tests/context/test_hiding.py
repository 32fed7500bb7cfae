import pytest

from longthread import (
    AIMessage,
    ConfigError,
    HumanMessage,
    Thread,
    ToolCall,
    ToolMessage,
    ToolResultHideRule,
    get_original_content,
    is_hidden_for_model,
    message_matches_rule,
    restore_hidden_tool_messages,
)


def thread_of(*batches, **rule):
    """Each batch is the names of one reply's calls, or a message. Results are numbered."""
    rules = [ToolResultHideRule(**{"tool_name": "*", "on_hide_message": "-", **rule})]
    thread, count = Thread([HumanMessage("Go.")], tool_hide_rules=rules), 0
    for batch in batches:
        calls = [ToolCall(name) for name in batch] if isinstance(batch, str) else []
        thread.append(AIMessage(tool_calls=calls) if calls else batch)
        for call in calls:
            thread.append(ToolMessage(str(count := count + 1), call.id))
    return thread


def results(messages):
    return "".join(message.content for message in messages if message.role == "tool")


@pytest.mark.parametrize(
    ("batches", "rule", "shown"),
    [
        (["aa"], {}, "12"),
        (["aa", "b"], {}, "-23"),
        (["a", "b", "a", "b"], {}, "--34"),
        (["a", "b", "a", "b"], {"tool_name": "a"}, "-234"),
        (["a", "a", "a"], {"keep_latest": 2}, "-23"),
        (["a", "a"], {"keep_latest": 0}, "-2"),
        (["a", "a"], {"min_tokens_to_hide": 50}, "12"),
        (["a", "a", "a", "a"], {"max_hidden_results": 1}, "-4"),
        (["ab", "a"], {"on_hide_strategy": "drop"}, "23"),
        (
            ["a", "a"],
            {"on_hide_strategy": "summarize", "summarize_fn": lambda m: f"({m.content})"},
            "(1)2",
        ),
        (["a", "a"], {"on_hide_message": "{tool_name}{x}"}, "a{x}2"),
        (["a", "a"], {"on_hide_message": lambda m, rule: m.name + rule.tool_name}, "a*2"),
        (["a", HumanMessage("q"), "a", "a"], {"scope": "since_last_human"}, "1-3"),
        (["a", AIMessage("r"), "a", "a"], {"scope": "since_last_assistant"}, "1-3"),
        (["aa", "a", "a"], {"scope": "same_tool_call_chain"}, "-234"),
    ],
)
def test_what_the_model_sees(batches, rule, shown):
    thread = thread_of(*batches, **rule)
    view = thread.messages_for_model()
    assert results(view) == shown
    assert [c.id for m in view for c in getattr(m, "tool_calls", ())] == [
        m.tool_call_id for m in view if m.role == "tool"
    ]
    assert results(thread) == "1234"[: len(results(thread))]


@pytest.mark.parametrize(
    ("rule", "matches"),
    [
        ({"tool_name": "web_*_snapshot"}, True),
        ({"tool_name": "page_*", "server": "web"}, True),
        ({"tool_name": "web_page_snapshot", "server": "web"}, True),
        ({"tool_name": "*", "server": "files"}, False),
        ({"tool_name": "page_snapshot"}, False),
    ],
)
def test_patterns_and_servers(rule, matches):
    message = ToolMessage("x", name="web_page_snapshot")
    assert message_matches_rule(message, ToolResultHideRule(**rule)) is matches


def test_without_its_rule_a_hiding_ends_unless_it_was_persisted():
    for mode, shown in (("invoke_only", "12"), ("persist", "-2")):
        thread = thread_of("a", "a", hide_mode=mode)
        thread.messages_for_model()
        thread.remove_tool_hide_rule(tool_name="*")
        assert results(thread.messages_for_model()) == results(thread) == shown


def test_a_persisted_hiding_keeps_the_original_and_can_be_undone():
    thread = thread_of("a", "a")
    thread.persist_tool_hides = True
    assert (is_hidden_for_model(thread[2]), get_original_content(thread[2])) == (True, "1")
    assert thread.recall(thread[2].id).endswith("\n1")
    listed = thread.messages

    assert restore_hidden_tool_messages(thread.thread) == restore_hidden_tool_messages(listed) == 1

    assert results(thread) == results(thread.copy()) == results(listed) == "12"
    assert results(thread.messages_for_model()) == "-2"


def test_a_wrong_choice_is_named():
    with pytest.raises(ConfigError, match="hide_mode"):
        ToolResultHideRule("a", hide_mode="always")
