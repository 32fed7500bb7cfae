"""Answers a question from a folder of Markdown and text files.

    LONGTHREAD_CHAT_MODEL=openai/gpt-4.1 python examples/research_graph.py docs "What is a digest?"

Two agents search at once, a reviewer sends them back for what is missing, and a writer sums up.
"""

import sys
from pathlib import Path
from typing import TypedDict

from pydantic import BaseModel, Field

from longthread import Agent, NodeOutput, Parser, chainable, end_loop, init_config, loop, printable

MODEL = init_config().chat_model or sys.exit("Set LONGTHREAD_CHAT_MODEL, such as openai/gpt-4.1.")
if len(sys.argv) != 3 or not Path(sys.argv[1]).is_dir():
    sys.exit("Give a folder and a question.")
FOLDER, QUESTION = Path(sys.argv[1]), sys.argv[2]
PAGES = {
    path.relative_to(FOLDER).as_posix(): path.read_text("utf-8", "replace")
    for path in sorted(FOLDER.rglob("*"))
    if path.suffix in (".md", ".txt") and path.is_file()
}


class Research(TypedDict):
    question: str
    notes: list[str]
    still_to_find: list[str]


class Review(BaseModel):
    still_to_find: list[str] = Field(description="Empty if the notes answer the question")


def search(word: str) -> list[str]:
    """Find the lines that hold a word or phrase, each with its page."""
    lines = ((name, line) for name, text in PAGES.items() for line in text.splitlines())
    return [f"{name}: {line}" for name, line in lines if word.lower() in line.lower()]


def read(page: str) -> str:
    """Read a whole page."""
    return PAGES[page]


def researcher(name: str, aim: str) -> Agent:
    prompt = f"Search the pages for {aim}. Report only what the notes lack, and name each page."
    return Agent(MODEL, name=name, tools=[search, read], system_prompt=prompt)


finder = researcher("finder", "what answers the question, or is still to find")
sceptic = researcher("sceptic", "the limits and exceptions that an answer must mention")
reviewer = Parser(MODEL, schema=Review, system_prompt="Say what these notes leave unanswered.")
writer = Agent(MODEL, name="writer", system_prompt="Answer from the notes alone. Cite their pages.")


@chainable
def so_far(research: Research) -> Research:
    return research


async def review(outputs: list) -> Research | NodeOutput:
    before, *found = outputs
    notes = [*before["notes"], *found]
    verdict = await reviewer.aparse("\n\n".join([before["question"], *notes]))
    research = Research(before, notes=notes, still_to_find=verdict.still_to_find)
    return research if verdict.still_to_find else end_loop(research)


graph = loop(so_far & finder & sceptic, review, max_iter=3) | writer

for event in graph.compile().stream(Research(question=QUESTION, notes=[], still_to_find=[])):
    if event.kind == "agent" and event.data.kind == "tool_call":
        call = event.data.call
        print(printable(f"{event.node} → {call.name} {call.args}"), file=sys.stderr)
    elif event.kind == "flow_end":
        print(printable(event.data))
