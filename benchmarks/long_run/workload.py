"""A coding agent's steps. The standard library stands in for the project that it works on."""

import json
import random
import re
import sysconfig
from pathlib import Path
from typing import NamedTuple


class Step(NamedTuple):
    tool: str
    target: str
    output: str


def steps(length: int, parts: int) -> list[Step]:
    """Outputs run from one line to more than the whole budget.

    Each part has the same tools and numbers of lines, so that parts compare, but new text.
    """
    chance = random.Random(0)
    library = Path(sysconfig.get_path("stdlib"))
    files = [path for path in sorted(library.glob("[a-z]*.py")) if path.stat().st_size > 10_000]
    tools = chance.choices(TOOLS, weights=(4, 2, 2, 1, 2), k=length)
    plan = [(tool, 1 + int(chance.lognormvariate(3, 1.2))) for tool in tools]  # median: 20 lines
    made = []
    for tool, size in plan * parts:
        path = chance.choice(files)
        lines = path.read_text(encoding="utf-8").splitlines()
        made.append(Step(tool.__name__, path.name, tool(path.name, lines, size, chance)))
    return made


def read_file(name: str, lines: list[str], size: int, chance: random.Random) -> str:
    start = chance.randrange(max(1, len(lines) - 2 * size))
    return "\n".join(lines[start : start + 2 * size])


def grep(name: str, lines: list[str], size: int, chance: random.Random) -> str:
    word = chance.choice(("raise", "return", "import", "def "))
    hits = [f"{name}:{number}:{line}" for number, line in enumerate(lines, 1) if word in line]
    return "\n".join(hits[:size]) or "no matches"


def run_tests(name: str, lines: list[str], size: int, chance: random.Random) -> str:
    *passed, last = chance.choices(_functions(lines), k=size)
    log = [f"tests/test_{name}::test_{test} \x1b[32mPASSED\x1b[0m" for test in passed]
    if chance.random() < 0.4:
        number = chance.randrange(len(lines))
        log += [
            "Traceback (most recent call last):",
            f'  File "{name}", line {number + 1}, in {last}',
            lines[number],
            f"AssertionError: expected {chance.randrange(500)}, got None",
        ]
    return "\n".join([*log, f"{len(passed)} passed in {chance.uniform(0.1, 9):.2f}s"])


def list_issues(name: str, lines: list[str], size: int, chance: random.Random) -> str:
    issues = [
        {
            "id": chance.randrange(10**6),
            "title": f"{function} in {name} fails on empty input",
            "state": chance.choice(("open", "closed")),
            "commit": chance.randbytes(6).hex(),
        }
        for function in chance.choices(_functions(lines), k=size)
    ]
    return json.dumps(issues, indent=chance.choice((None, 2)))


def edit_file(name: str, lines: list[str], size: int, chance: random.Random) -> str:
    return f"Changed {size} lines of {name}."


def _functions(lines: list[str]) -> list[str]:
    return re.findall(r"def (\w+)", "\n".join(lines)) or ["main"]


TOOLS = (read_file, grep, run_tests, list_issues, edit_file)
