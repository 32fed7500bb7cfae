"""What must not move unnoticed: the signatures of the last release, and the views of a few runs.

After a change that is meant to move a view, run this file as a program to write the views anew.
"""

import hashlib
import inspect
import json
import random
from pathlib import Path

import pytest

import longthread
from longthread import (
    ContextManager,
    DeduplicationStrategy,
    HybridStrategy,
    ImportanceStrategy,
    SlidingWindowStrategy,
)

PINS = Path(__file__).with_name("pins")
RUNS = {
    "digest": {},
    "claude": {"model": "claude-sonnet-5-6"},
    "truncate": {"overflow_policy": "truncate"},
    "window": {"strategy": SlidingWindowStrategy()},
    "importance": {"strategy": ImportanceStrategy()},
    "hybrid": {"strategy": HybridStrategy([DeduplicationStrategy(), ImportanceStrategy()])},
}


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in found if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "self"]


def signatures():
    """The positional parameters of each public function, class and method."""
    found = {}
    for name in dir(longthread):
        value = getattr(longthread, name)
        found[name] = parameters(value)
        for member in dir(value) if inspect.isclass(value) else ():
            method = getattr(value, member, None)
            if not member.startswith("_") and "longthread" in str(
                getattr(method, "__module__", "")
            ):
                found[f"{name}.{member}"] = parameters(method)
    return found


def conversation():
    chance = random.Random(7)
    yield {"role": "system", "content": "You maintain a small shop's code."}
    for step in range(60):
        if step % 15 == 0:
            yield {"role": "user", "content": f"Now fix part {step}. Never touch the ledger."}
        path = f"shop/part_{chance.randrange(9)}.py"
        call = {"name": "read", "arguments": json.dumps({"path": path})}
        calls = [{"id": f"call_{step}", "type": "function", "function": call}]
        yield {"role": "assistant", "content": f"Reading {path}.", "tool_calls": calls}
        size = chance.choice([3, 12, 40, 400])
        lines = (f"def price_{chance.randrange(999)}(cart):\n    return {n}" for n in range(size))
        yield {"role": "tool", "tool_call_id": f"call_{step}", "content": "\n".join(lines)}


def views_of(run):
    manager, digest = ContextManager(4_000, **RUNS[run]), hashlib.sha256()
    for message in conversation():
        if message["role"] == "assistant":
            digest.update(json.dumps(manager.get_context()).encode())
        manager.add_message(message)
    return digest.hexdigest()[:16]


def test_what_was_released_can_be_called_as_before():
    now = signatures()
    released = json.loads((PINS / "signatures.json").read_text())
    assert {name: now.get(name, ["gone"])[: len(was)] for name, was in released.items()} == released
    assert released.keys() <= now.keys()


@pytest.mark.parametrize("run", RUNS)
def test_the_views_of_a_run_are_as_they_were(run):
    assert views_of(run) == json.loads((PINS / "views.json").read_text())[run]


if __name__ == "__main__":
    (PINS / "views.json").write_text(json.dumps({r: views_of(r) for r in RUNS}, indent=2) + "\n")
