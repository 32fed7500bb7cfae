"""`longthread inspect`: its figures, and its page in a real browser."""

import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from servers import Reply
from typer.testing import CliRunner

from longthread import (
    Agent,
    AIMessage,
    ChatProject,
    ChatSession,
    HumanMessage,
    ScriptedModel,
    SystemMessage,
    ToolCall,
    ToolResultHideRule,
)
from longthread.cli import app

HOSTILE = "</script><!-- <script>document.title='x'</script><img src=x onerror=alert(1)> $data &lt;"


def read(page: int) -> str:
    """Read a page."""
    return "\n".join(f"page {page}, row {row}: item_{page * 97 + row}" for row in range(30))


def saved(steps, name="run.json", ask="Read the pages.", **body):
    messages = [{"role": "system", "content": "Be exact."}, {"role": "user", "content": ask}]
    for page in range(steps):
        call = {"id": f"c{page}", "function": {"name": "read", "arguments": f'{{"page":{page}}}'}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{page}", "content": read(page)},
        ]
    Path(name).write_text(json.dumps({"messages": messages, **body}))
    return name


def stored(steps, **options):
    """Runs a session, and returns the requests that its model got."""
    model = ScriptedModel([*(ToolCall("read", {"page": n}) for n in range(steps)), "Done."])
    session = ChatSession.incognito(**options)
    session.thread.extend([SystemMessage("Be exact."), HumanMessage("Read the pages.")])
    session.invoke(Agent(model, tools=[read], max_steps=steps + 1))
    session.promote_to(ChatProject.open("work"), "run")
    return model.requests


def run(*args, **options):
    return CliRunner().invoke(app, ["inspect", *args], catch_exceptions=False, **options)


def figures(*args):
    return json.loads(run(*args, "--json").stdout)


def test_a_replay_stays_within_the_budget_and_is_priced_like_the_alternatives():
    found = figures(saved(60, model="gpt-4.1"), "--budget", "4000")
    steps = [step["estimated"] for step in found["steps"]]
    assert len(steps) == 61
    assert found["compactions"] == sum(step["compacted"] for step in found["steps"]) > 2
    for name in ("longthread", "sliding_window"):
        assert 3_500 < max(step[name]["input_tokens"] for step in steps) <= 4_000
    whole = [step["uncompressed"] for step in steps]
    assert whole[-1]["cached_tokens"] == whole[-2]["input_tokens"] > 20_000
    assert steps[-1]["sliding_window"]["cached_tokens"] == 0
    for bill in found["estimated"].values():
        fresh = bill["input_tokens"] - bill["cached_tokens"]
        micro = fresh * 2 + bill["cached_tokens"] * 0.5 + bill["output_tokens"] * 8
        assert bill["cost"] == pytest.approx(micro / 1e6)


def test_a_chat_that_fits_costs_the_same_in_all_three_ways():
    chat = [{"role": role, "content": read(n)} for n in range(9) for role in ("user", "assistant")]
    found = json.loads(run("-", "--json", input=json.dumps(chat)).stdout)
    ours, *others = found["estimated"].values()
    assert ours["cached_tokens"] > 0
    assert others == [ours, ours]


def test_the_model_sets_the_budget_and_the_prices():
    assert figures(saved(2), "-m", "openai/gpt-4")["budget"] == 6_144
    assert figures(saved(2, model="mine"))["estimated"]["longthread"]["cost"] is None


def test_a_session_has_the_figures_that_its_provider_reported(server, agent):
    session = ChatProject.open("work").open_session("run")
    for tokens in (1_500, 1_600):
        usage = {"prompt_tokens": tokens, "completion_tokens": 7}
        server.script.append(Reply("Yes.", usage=usage))
        session.append(HumanMessage("Is it so?"))
        session.invoke(agent())
    found = figures(session.id)
    assert [step["reported"]["input_tokens"] for step in found["steps"]] == [1_500, 1_600]
    assert found["reported"]["cost"] == pytest.approx(session.thread.cost)
    assert found["estimated"]["uncompressed"]["input_tokens"] == 3_100


@pytest.mark.parametrize("options", [{}, {"max_messages_for_model": 150}], ids=str)
def test_the_page_grows_only_with_the_conversation(options):
    sizes = []
    for steps in (40, 80, 120):
        stored(steps, **options)
        sizes.append(len(run("run", "-o", "-").stdout))
        ChatProject.delete_by(name="work")
    assert sizes[2] - sizes[1] < 1.1 * (sizes[1] - sizes[0])


def test_a_session_whose_finished_turns_lose_their_calls_is_billed_as_it_was():
    stored(3, auto_append_tool_calls=False, auto_append_tool_results=False)
    session = ChatSession.load(project="work", name="run")
    session.append(HumanMessage("Thanks."))
    session.invoke(Agent(ScriptedModel("Welcome.")))
    *_, before, after = (step["estimated"] for step in figures("run")["steps"])
    assert after["uncompressed"] == after["longthread"]
    assert after["longthread"]["input_tokens"] < 100 < before["longthread"]["input_tokens"]


def test_the_page_is_private():
    assert "run.context.html" in run(saved(2)).stderr
    assert os.name == "nt" or Path("run.context.html").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["gone.json"], "gone.json: No such file"),
        (["gone"], "there is no session 'gone'"),
        (["new"], "no model has replied"),
        (["run.json", "--budget", "20"], "a budget of 20 tokens leaves no room"),
        (["run.json", "-o", "run.json"], "is the input"),
    ],
)
def test_a_failure_is_one_line(args, cause):
    saved(2)
    ChatProject.open("work").open_session("new").append(AIMessage("Put here by a program."))
    done = run(*args)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr


@pytest.fixture
def show():
    """Opens the page for some arguments. It may log no error and make no request."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no Chromium")
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    events = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program, args=flags).new_page()

        def show(*args):
            run(*args, "-o", "page.html")
            for kind in ("console", "pageerror", "request"):
                page.on(kind, lambda event: events.append(getattr(event, "url", event)))
            page.goto(Path("page.html").absolute().as_uri())
            return page

        yield show
    assert events == [Path("page.html").absolute().as_uri()]


def texts_under(page, section):
    """Opens every message there, and returns their texts."""
    closed = page.locator(f"{section} :is(.group, .message):not([open]) > summary")
    empty = page.locator(f"{section} details[open] > summary:only-child")
    while closed.count():
        closed.evaluate_all("all => all.forEach(summary => summary.click())")
        empty.first.wait_for(state="detached")
    return page.locator(f"{section} .message > .body > pre:not(.call)").all_text_contents()


def test_a_step_is_chosen_by_pointer_or_keyboard(show):
    page = show(saved(40), "--budget", "4000")
    compactions = [
        f"Step {number} of 41compacted"
        for number, step in enumerate(figures("run.json", "--budget", "4000")["steps"], 1)
        if step["compacted"]
    ]
    assert page.text_content("#step") == compactions[0]
    assert "[Digest of" in page.text_content("#seen")
    assert read(0) in texts_under(page, "#left")
    page.get_by_label("Next compaction").press("Enter")
    assert page.text_content("#step") == compactions[1]
    page.click("#chart", position={"x": 45, "y": 100})
    assert page.text_content("#step") == "Step 1 of 41"
    assert "Nothing" in page.text_content("#left")
    page.keyboard.press("ArrowRight")
    assert page.text_content("#step") == "Step 2 of 41"
    assert texts_under(page, "#seen")[-1] == read(0)


def test_text_stays_text(show):
    page = show(saved(1, "<img src=x>.json", HOSTILE, model=HOSTILE, tools=[{"name": HOSTILE}]))
    assert HOSTILE in texts_under(page, "#seen")
    assert HOSTILE in page.text_content("#facts")
    assert page.title() == "<img src=x>.json · Longthread"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"compression_max_tokens": 1_500}, "Compacted at"),
        ({"tool_hide_rules": [ToolResultHideRule("read", max_hidden_results=3)]}, "Hidden at"),
        ({"max_messages_for_model": 8}, "Slid out at"),
    ],
)
def test_a_session_shows_exactly_what_its_model_was_sent(show, options, why):
    requests = stored(12, **options)
    page = show("run", "--project", "work")
    for number, request in enumerate(requests, 1):
        page.fill("#slider", str(number))
        assert texts_under(page, "#seen") == [m.content for m in request.messages if m.content]
    assert why in page.text_content("#left")
    assert set(map(read, range(12))) <= {*texts_under(page, "#seen"), *texts_under(page, "#left")}
