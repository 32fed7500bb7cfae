"""Runs the Python examples of each page, in order, as one program."""

import re
from pathlib import Path

import pytest

import longthread

ROOT = Path(__file__).parents[1]
PUBLIC = sorted([*dir(longthread), "LangChainAdapter", "LangChainMiddleware"])
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, server, monkeypatch):
    for name in ("OPENAI_API_BASE", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-examples")
    server.keeps_alive = False  # the examples never close the SDKs' clients
    program = {"__name__": "__main__"}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(example, page.name, "exec"), program)
    assert server.refusals == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_public_name_loads():
    assert all(getattr(longthread, name) for name in PUBLIC)


def test_the_reference_lists_every_public_name_once():
    listed = re.findall(r"^\| \[`(\w+)`\]", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == PUBLIC
