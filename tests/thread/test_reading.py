"""Reading a thread writes nothing, and shows what the model will get."""

import copy
import itertools
import pickle

import pytest

from longthread import (
    Agent,
    AIMessage,
    ChatProject,
    HumanMessage,
    ScriptedModel,
    Thread,
    ToolCall,
    ToolMessage,
    ToolResultHideRule,
    get_original_content,
    is_hidden_for_model,
    restore_hidden_tool_messages,
)
from longthread.context.history import History

HIDING = {"tool_hide_rules": [ToolResultHideRule("read", hide_mode="persist")]}


def steps(count, lines=40):
    yield HumanMessage("Go.")
    for n in range(count):
        call = ToolCall("read", {"n": n})
        yield AIMessage(tool_calls=[call])
        yield ToolMessage("".join(f"Line {i} of page {n}\n" for i in range(lines)), call.id)


def read_everything(thread):
    list(thread), list(reversed(thread)), thread[2], thread[:3], repr(thread), thread._repr_html_()
    thread.token_count(), thread.recall(query="page"), thread.branch.active_view(), thread.copy()
    thread.view(), thread.messages_for_model()


def sent_next(thread, **settings):
    model = ScriptedModel(["ok"])
    Agent(model, **settings).invoke(thread)
    return model.requests[0].messages


@pytest.mark.parametrize("options", [HIDING, {"compression_max_tokens": 1_500}])
def test_a_reader_does_not_get_in_the_writers_way(db, tmp_path, options):
    writer = ChatProject.open("p").open_session("s", **options)
    writer.thread.extend(steps(12))
    reader = writer.project.open_session("s")

    read_everything(reader.thread)
    reader.export(tmp_path / "s.json")

    assert reader.thread.log.entries == writer.thread.log.entries
    writer.append(HumanMessage("More."))


@pytest.mark.parametrize("options", [HIDING, {"compression_max_tokens": 2_500}])
def test_the_view_that_was_read_is_the_one_that_is_sent(options):
    def read(n: int) -> str:
        return ""

    thread = Thread([HumanMessage("Hello")], **options)
    sent_next(thread, tools=[read])
    for _ in range(3):
        thread.extend(steps(12))
        view = thread.messages_for_model()
        thread.messages_for_model().clear()
        assert thread.messages_for_model() == view == sent_next(thread, tools=[read])


def test_a_summary_is_written_once_for_readers_and_the_model():
    numbers = itertools.count()
    rule = ToolResultHideRule(
        "read", on_hide_strategy="summarize", summarize_fn=lambda _: f"#{next(numbers)}"
    )
    thread = Thread(steps(3), tool_hide_rules=[rule])
    assert thread.messages_for_model() == sent_next(thread)
    assert next(numbers) == 2


def test_a_read_under_one_budget_does_not_change_a_run_under_another():
    read = Thread(steps(1, lines=300))
    unread = read.copy()
    read_everything(read)
    read.compression_max_tokens = unread.compression_max_tokens = 4_000
    assert sent_next(read) == sent_next(unread)


def test_reading_folds_the_log_again_only_for_a_decision_and_then_once(monkeypatch):
    thread, folds, fold = Thread(steps(12), compression_max_tokens=2_500), [], History.__init__
    monkeypatch.setattr(History, "__init__", lambda *args: folds.append(1) or fold(*args))
    assert thread.view() == thread.view() == thread.fit()
    for _ in range(3):
        thread.append(HumanMessage("More."))
        thread.view()
    assert len(folds) == 1


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_a_copied_placeholder_keeps_its_original(clone):
    said = list(steps(2))
    thread = Thread(said, **HIDING)
    for placeholder in thread[2], thread.messages_for_model()[2]:
        assert get_original_content(clone(placeholder)) == said[2].content
        assert not is_hidden_for_model(placeholder.with_text("Something else"))
    messages = clone(thread.messages)
    assert Thread(messages).messages == said
    assert (restore_hidden_tool_messages(messages), messages) == (1, said)
