"""What a notebook shows, as IPython's own formatter makes it."""

from html.parser import HTMLParser

import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image

from longthread import Agent, AIMessage, HumanMessage, ScriptedModel, Thread, ToolCall, ToolMessage

MARKUP = '</pre></code><i title="x">$1 and $2</i> &amp;'


def formats(value):
    return DisplayFormatter().format(value)[0]


class Page(HTMLParser):
    def __init__(self, value):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(formats(value)["text/html"])

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append((self.tags[-1], data))


def test_text_stays_text_in_every_field():
    call = ToolCall(MARKUP, {"text": MARKUP})
    page = Page(
        Thread(
            [
                HumanMessage([MARKUP, {"type": MARKUP}], id=MARKUP),
                AIMessage(MARKUP * 30, reasoning=MARKUP, tool_calls=[call]),
                ToolMessage(MARKUP, name=MARKUP, tool_call_id=call.id, is_error=True),
            ]
        )
    )
    assert "i" not in page.tags
    assert page.texts.count(("pre", MARKUP)) == 3
    assert {tag for tag, text in page.texts if "$" in text} == {"pre", "code"}  # not typeset
    assert ("b", "error") in page.texts


def test_colour_codes_and_broken_unicode_are_cleaned():
    assert ("pre", "red \ufffd") in Page(HumanMessage("\x1b[31mred\x00 \ud83d")).texts


def test_only_an_image_that_the_message_holds_is_shown():
    assert "img" in Page(HumanMessage("Look").attach(Image.new("RGB", (9, 9)))).tags
    assert "img" not in Page(HumanMessage("Look").attach("http://127.0.0.1/cat.png")).tags


@pytest.mark.parametrize("length", [0, 1, 3, 12, 13, 5_000])
def test_a_thread_shows_its_two_ends(length):
    texts = [str(n) for n in range(length)]
    page = Page(Thread(map(HumanMessage, texts)))
    assert [text for tag, text in page.texts if tag == "pre"] == texts[:2] + texts[2:][-10:]
    assert any(f"{length - 12:,} more" in text for _, text in page.texts) == (length > 12)


def test_huge_messages_stay_short_and_say_so():
    text = "line\n" * 1_000_000
    message = AIMessage(text, reasoning=text, tool_calls=[ToolCall("look")] * 1_000)
    for value in (message, Thread([message] * 20)):
        shown = "".join(formats(value).values())
        assert len(shown) < 100_000
        assert "5,000,000 characters in all" in shown and "1,000 calls in all" in shown


async def test_showing_a_run_does_not_start_it():
    thread = HumanMessage("Hi") | Thread()
    run = thread | Agent(ScriptedModel(["Hello"]))
    assert "await it" in formats(run)["text/plain"] and len(thread) == 1
    await run
    assert ("pre", "Hello") in Page(run).texts
