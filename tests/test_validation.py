"""Options are checked by their type hints."""

import dataclasses
import pickle
import subprocess
import sys
from collections import deque
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest

from longthread import (
    Agent,
    ConfigError,
    ContextManager,
    DigestStrategy,
    ImageAttach,
    ScriptedModel,
    Thread,
    TimeSplitter,
    ToolResultHideRule,
    compress,
)

KEY = "sk-hunter2"
RULE = ToolResultHideRule("read")


def remote(**settings):
    return Agent("m", base_url="http://127.0.0.1:1", **settings)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: remote(max_steps=0), "max_steps must be a whole number that is at least 1, not 0"),
        (lambda: remote(max_steps=True), "max_steps must be a whole number"),
        (lambda: remote(max_steps=1.5), "max_steps must be a whole number"),
        (lambda: remote(timeout=float("nan")), "timeout must be a number that is above 0"),
        (lambda: remote(auto_tool_call="no"), "auto_tool_call must be a boolean"),
        (lambda: remote(memory=[]), r"memory must be a Memory\(user=...\)"),
        (lambda: remote(max_step=3), "Agent has no option 'max_step'; did you mean max_steps"),
        (lambda: remote(temprature=1), "did you mean temperature"),
        (lambda: remote(top_p=1), "extra_body"),
        (lambda: Thread(compresion_prompt=True), "did you mean compression_prompt"),
        (lambda: Thread(persist_tool_hides="false"), "persist_tool_hides must be a boolean"),
        (lambda: Thread(tool_hide_rules=RULE), "tool_hide_rules must be a list"),
        (lambda: setattr(Thread(), "compression_max_tokens", "8k"), "must be a whole number"),
        (lambda: ContextManager(0), "max_tokens must be"),
        (lambda: ContextManager(overflow_policy="warning"), "did you mean warn"),
        (lambda: DigestStrategy(-1), "tail_tokens must be"),
        (lambda: ImageAttach(format="jpg"), "one of 'jpeg', 'png', 'webp'; did you mean jpeg"),
        (lambda: ImageAttach(contrast=float("inf")), "contrast must be a factor"),
        (lambda: ToolResultHideRule("read", keep_last=1), "did you mean keep_latest"),
        (lambda: compress([], "half"), "target_ratio must be a number"),
        (lambda: compress([], dedupe=False), "did you mean dedup"),
    ],
)
def test_an_error_names_the_option_and_what_is_expected(mistake, complaint):
    with pytest.raises(ConfigError, match=complaint):
        mistake()


@pytest.mark.parametrize(
    "settings",
    [
        {"timeout": KEY},
        {"api_key": KEY.encode()},
        {"api_key": [KEY]},
        {"api_key": 20_000_002},
        {"headers": {"authorization": [KEY]}},
        {"headers": KEY},
        {"apikey": KEY},
    ],
)
def test_an_error_shows_nothing_that_could_be_a_key(settings):
    with pytest.raises(ConfigError) as caught:
        remote(**settings)
    assert "2" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("count", [2_000, 2e3, np.int64(2_000), np.float32(2_000)])
def test_a_whole_number_of_any_type_becomes_an_int(count):
    taken = Thread(compression_max_tokens=count).compression_max_tokens
    assert (taken, type(taken)) == (2_000, int)
    assert type(ContextManager(count).max_tokens) is int


@pytest.mark.parametrize("container", [list, tuple, set, deque, iter])
def test_rules_come_in_any_container(container):
    assert Thread(tool_hide_rules=container([RULE])).tool_hide_rules == (RULE,)


def test_what_is_as_good_as_the_hinted_type_is_taken():
    remote(timeout=5, temperature=None, api_key=None, headers=MappingProxyType({"a": "b"}))
    Agent(ScriptedModel([]), tools=None, tool_timeout=None, memory=None)
    Thread(tool_hide_rules=None, strategy=SimpleNamespace(compress=lambda *_: []))
    TimeSplitter(segment_min=0, segment_max=float("inf"))
    compress([], 1, preserve={"code"}, encoder=len, max_tokens=None)


def test_options_are_frozen_values():
    small = ImageAttach(max_size=10)
    assert (small.max_size, small.quality, small.max_width) == (10, 85, None)
    assert len({small, ImageAttach(max_size=10, quality=85)}) == 1
    assert pickle.loads(pickle.dumps(small)) == small
    assert dataclasses.replace(small, quality=5) == ImageAttach(max_size=10, quality=5) != small
    with pytest.raises(dataclasses.FrozenInstanceError):
        small.quality = 0


def test_checking_does_not_import_pydantic():
    program = (
        "import sys; from longthread import Agent, ScriptedModel, Thread\n"
        "Agent(ScriptedModel([]), max_steps=3), Thread(compression_max_tokens=100)\n"
        "assert 'pydantic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
