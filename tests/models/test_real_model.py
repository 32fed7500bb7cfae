"""The whole library against SmolLM2-360M, which is downloaded on the first run."""

import subprocess
import sys

import pytest
from pydantic import BaseModel
from sdk_loops import anthropic_turn, openai_turn

from longthread import Agent, CompressedMessage, HumanMessage, Memory, Parser, Thread
from longthread.models import local

MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
APIS = ["chat", "responses", "messages"]

# The tests keep replies short, to be quick.
pytestmark = pytest.mark.filterwarnings("ignore:.*was cut off")


@pytest.mark.parametrize("api", APIS)
def test_it_streams_and_calls_a_tool(api):
    cities = []

    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        cities.append(city)
        return "18 C, rain"

    agent = Agent(MODEL, api=api, tools=[get_weather], temperature=0, max_tokens=60, max_steps=4)
    thread = HumanMessage("What is the weather in Paris?") | Thread()

    words = [event.text for event in agent.stream_events(thread) if event.kind == "assistant"]

    assert cities == ["Paris"]
    assert len(words) > 2
    assert "18" in "".join(words)
    assert thread.usage.cached_tokens > 0
    assert thread.cost == 0


@pytest.mark.parametrize("api", APIS)
def test_it_fills_in_a_schema(api):
    class Person(BaseModel):
        name: str
        age: int

    parser = Parser(MODEL, api=api, schema=Person, temperature=0, max_tokens=60)
    assert parser.parse("Alice is 30 years old.") == Person(name="Alice", age=30)


def test_it_outlives_its_own_window():
    window = 1_024
    agent = Agent(MODEL, context_window=window, temperature=0, max_tokens=24, max_steps=6)
    thread = HumanMessage("My name is Ada. I will read you my diary.") | Thread()
    for day in range(1, 13):
        entry = f"On day {day} I walked {day * 37} steps, and then I rested by the old mill. " * 7
        assert (HumanMessage(entry + "Say OK.") | thread | agent).content

    assert thread.token_count() > 1.5 * window
    assert (
        max(getattr(m, "usage", None).input_tokens for m in thread if m.role == "assistant")
        < window
    )
    assert any(isinstance(message, CompressedMessage) for message in thread.messages_for_model())
    assert "Ada" in (HumanMessage("What is my name?") | thread | agent).content


def test_it_finishes_a_tool_loop_that_is_longer_than_its_window():
    window, asked = 1_024, []

    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        asked.append(city)
        hours = (f"{hour}:00 in {city}: {hour % 9 + 10} C, light rain" for hour in range(6, 20))
        return "\n".join(hours)

    agent = Agent(MODEL, tools=[get_weather], context_window=window, temperature=0, max_tokens=48)
    thread, cities = Thread(), ["Paris", "Rome", "Oslo", "Cairo", "Lima", "Tokyo"]
    for city in cities:
        reply = agent.invoke(HumanMessage(f"What is the weather in {city}?") | thread)
        assert reply.content

    assert len(set(asked)) >= 4
    assert (
        thread.token_count()
        > window
        > max(m.usage.input_tokens for m in thread if m.role == "assistant")
    )


@pytest.mark.parametrize("turn", [openai_turn, anthropic_turn])
def test_an_official_sdk_outlives_its_window_through_the_proxy(serve, turn):
    model = local.serve(MODEL.removeprefix("local/"), window=1_024)
    proxy, history, cities = serve(upstream=model.base_url), [], []
    for day in range(12):
        entry = f"On day {day} I walked {day * 37} steps, and then I rested by the old mill. " * 7
        history += [{"role": "user", "content": entry}, {"role": "assistant", "content": "Nice."}]
    history.append({"role": "user", "content": "What is the weather in Paris?"})

    def get_weather(name, arguments):
        cities.append(arguments["city"])
        assert len(cities) < 4
        return "18 C, rain"

    assert "18" in turn(proxy, model.api_key, history, get_weather)
    assert cities[0] == "Paris"


def test_a_fact_told_in_one_process_reaches_the_request_of_another():
    teller = (
        "from longthread import Agent, Memory\n"
        f"agent = Agent({MODEL!r}, memory=Memory(user='ada'), temperature=0, max_tokens=120)\n"
        "agent.invoke('I have a parrot, and his name is Zebulon.')\n"
        "assert agent.memory.flush() == 1"
    )
    subprocess.run([sys.executable, "-c", teller], check=True, timeout=600)

    agent = Agent(MODEL, memory=Memory(user="ada"), temperature=0, max_tokens=30)
    thread = HumanMessage("What is my bird called?") | Thread()
    reply = thread | agent

    assert "his name is Zebulon" in thread.messages_for_model()[0].content
    assert "Zebulon" in reply.content
