import asyncio
import copy
import pickle

import pytest

from longthread import (
    Agent,
    AIMessage,
    CompressedMessage,
    ConfigError,
    HumanMessage,
    MessageError,
    ScriptedModel,
    SystemMessage,
    Thread,
    ThreadConflictError,
    ToolCall,
    ToolMessage,
)


def said(messages):
    return [message.content for message in messages]


def chat(turns, **options):
    thread = SystemMessage("sys") | Thread(**options)
    for n in range(turns):
        thread.extend([HumanMessage(f"question {n}"), AIMessage(f"answer {n} " + "word " * 40)])
    return thread


def test_it_reads_like_a_list_with_one_system_message_first():
    thread = HumanMessage("a") | Thread()
    SystemMessage("old") | thread
    SystemMessage("new") | thread
    thread.append(AIMessage("b"))

    assert said(thread) == said(thread.thread) == ["new", "a", "b"]
    assert (thread[0].content, thread[-1].content, said(thread[1:])) == ("new", "b", ["a", "b"])
    assert HumanMessage("a") in thread
    with pytest.raises(IndexError):
        thread[3]


def test_system_messages_given_together_are_all_kept():
    assert said(Thread([SystemMessage("a"), SystemMessage("b")])) == ["a\n\nb"]


def test_operators_leave_their_operands_alone_and_keep_ids():
    first, second = chat(1, compression_max_tokens=5_000), chat(2)
    SystemMessage("second's") | second

    joined, reset, copied = first + second, first >> CompressedMessage("so far"), first.copy()
    HumanMessage("more") | copied

    assert [m.id for m in joined] == [second[0].id, *(m.id for m in [*first[1:], *second[1:]])]
    assert said(reset) == ["sys", "so far"]
    assert said(first >> None) == ["sys"]
    assert (len(first), len(second), len(copied)) == (3, 5, 4)
    assert joined.compression_max_tokens == reset.compression_max_tokens == 5_000
    assert len(copy.deepcopy(first)) == 3


def test_a_message_that_is_added_twice_gets_two_ids():
    thread = chat(2)
    assert len({message.id for message in thread + thread}) == 9


def test_a_thread_survives_pickling():
    thread = chat(30, compression_max_tokens=600)
    view = thread.fit().messages
    restored = pickle.loads(pickle.dumps(thread))
    assert (restored.messages, restored.messages_for_model()) == (thread.messages, view)


def test_messages_survive_pickling():
    message = AIMessage("a", tool_calls=[ToolCall("f", {"x": 1})])
    restored = pickle.loads(pickle.dumps(message))
    assert (restored, restored.id) == (message, message.id)


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: Thread() | HumanMessage("a"), TypeError, "unsupported"),
        (lambda: Thread().append("hello"), MessageError, "HumanMessage"),
        (lambda: Thread([HumanMessage("a"), {}]), MessageError, "message 1"),
        (lambda: HumanMessage(5), MessageError, "not int"),
        (lambda: Thread(budget=5), ConfigError, "budget"),
        (lambda: Thread(compression_max_tokens=0), ConfigError, "compression_max_tokens"),
        (lambda: Thread(model_view_encoder="x"), ConfigError, "o200k_base"),
    ],
)
def test_mistakes_are_named(action, error, words):
    with pytest.raises(error, match=words):
        action()


def test_what_is_popped_leaves_the_digest_too():
    thread = chat(40, compression_max_tokens=1_200)
    thread.extend([HumanMessage("Never say SECRET_1."), *chat(40)[1:]])
    assert "SECRET_1" in "".join(said(thread.fit().messages))

    assert thread.pop(81).content == "Never say SECRET_1."

    assert "SECRET_1" not in "".join(said(thread.messages_for_model()))
    thread.clear_messages()
    assert said(thread.messages_for_model()) == ["sys"]


def test_options_can_be_set_later():
    thread = chat(30)
    thread.compression_max_tokens = 500
    assert thread.view().tokens <= 500 < thread.token_count()


def test_a_message_window_keeps_the_pins_and_whole_turns():
    thread = chat(3, max_messages_for_model=5)
    call = ToolCall("f")
    thread.extend([AIMessage(tool_calls=[call]), ToolMessage("r", call.id), HumanMessage("last")])
    assert said(thread.messages_for_model()) == ["sys", "question 0", "", "r", "last"]

    thread.max_messages_for_model = 4
    assert said(thread.messages_for_model()) == ["sys", "question 0", "last"]


def test_a_token_window_slides_without_a_digest():
    thread = chat(50, max_tokens_for_model=300)
    view = thread.view()
    assert 200 < view.tokens <= 300
    assert view.messages[2:] == thread.messages[-len(view.messages) + 2 :]


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, ["q", "", "r", "a"]),
        ({"auto_append_ai_message": False}, ["q", "", "r"]),
        ({"auto_append_tool_calls": False}, ["q", "r", "a"]),
        ({"auto_append_tool_results": False}, ["q", "", "a"]),
        ({"auto_append_tool_results": False, "auto_append_ai_message": False}, ["q", ""]),
    ],
)
def test_auto_append_decides_what_a_finished_turn_leaves(options, left):
    def f():
        return "r"

    model = ScriptedModel([ToolCall("f"), "a"])
    thread = Thread([HumanMessage("q")], **options)

    assert (thread | Agent(model, tools=[f])).content == "a"

    assert said(model.requests[1].messages) == ["q", "", "r"]
    assert said(thread) == left
    assert thread.pending_calls == []


class TestBranches:
    def test_appending_to_an_older_node_forks(self):
        thread = chat(30, compression_max_tokens=600)
        model = ScriptedModel(lambda request: "fine")
        HumanMessage("first way") | thread | Agent(model)
        first_way = thread.branch.active_id

        thread.branch.switch_to(thread.branch.head)
        HumanMessage("second way") | thread | Agent(model)

        assert model.requests[-1].messages[-1].content == "second way"
        assert len(thread.branch.children(thread.branch.head)) == 2
        thread.branch.switch_to(first_way)
        assert said(thread[-2:]) == ["first way", "fine"]
        assert "Nothing matches" in thread.recall(query="second")

    def test_a_fork_ends_with_any_message(self):
        thread = chat(3)
        node = thread.branch.fork(at=thread[3])
        AIMessage("another answer") | thread

        assert said(thread[3:]) == ["question 1", "another answer"]
        assert thread.branch.parent(node.id).id == thread.branch.head
        thread.branch.switch_to(thread.branch.head)
        assert len(thread) == 7
        with pytest.raises(KeyError, match="nowhere"):
            thread.branch.fork(at="nowhere")

    def test_looking_at_an_older_node_changes_nothing(self):
        thread = chat(30, compression_max_tokens=600)
        thread.fit()
        HumanMessage("newest") | thread
        nodes = list(thread.branch.nodes)

        thread.branch.switch_to(thread.branch.head)
        assert thread.branch.active_view().token_count() <= 600
        thread.fit()

        assert list(thread.branch.nodes) == nodes
        thread.branch.switch_to_tail()
        assert thread[-1].content == "newest"

    def test_compress_on_request(self):
        agent = Agent(ScriptedModel(["We were counting."]))
        assert chat(2, compression_prompt=True).branch.compress(agent) is None
        thread = chat(6, compression_prompt="Sum up.", compression_tail_messages=2)

        node = thread.branch.compress(agent)

        assert thread.branch.history()[-1] is node
        assert "We were counting." in node.compressed.content
        view = thread.branch.active_view()
        assert list(view) == [*thread[:2], node.compressed, *thread[-2:]]
        assert len(thread) == 13


class TestInsideAnEventLoop:
    async def test_it_runs_once_whether_awaited_or_read(self):
        agent = Agent(ScriptedModel(["one", "two"]))
        thread = HumanMessage("q") | Thread()
        run = thread | agent
        assert len(thread) == 1
        assert (await run).content == (await run).content == run.content == "one"

        run = HumanMessage("q") | thread | agent
        assert run.content == (await run).content == "two"
        assert len(thread) == 4

    async def test_it_refuses_a_thread_that_has_moved_on(self):
        thread = HumanMessage("q") | Thread()
        run = thread | Agent(ScriptedModel(["a"]))
        HumanMessage("wait") | thread
        with pytest.raises(ThreadConflictError):
            await run

    async def test_it_warns_if_it_is_dropped(self):
        with pytest.warns(RuntimeWarning, match="never ran"):
            HumanMessage("q") | Thread() | Agent(ScriptedModel([]))

    async def test_runs_can_be_gathered(self):
        agent = Agent(ScriptedModel(lambda request: request.messages[-1].content * 2))
        replies = await asyncio.gather(*(Thread([HumanMessage(c)]) | agent for c in "ab"))
        assert said(replies) == ["aa", "bb"]
