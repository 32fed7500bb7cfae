"""Samples the clients in turn, and checks that they all did the same work."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from statistics import median
from typing import TypeVar

from benchmarks.clients import CLIENTS
from benchmarks.harness.mock import Mock
from benchmarks.harness.process import Remote, isolated
from benchmarks.harness.script import Script
from benchmarks.overhead import measures
from benchmarks.overhead.cases import CASES, PLAIN, Case
from benchmarks.overhead.driver import Driver, Mode

T = TypeVar("T")
Medians = dict[str, float]  # by client

CROWD, CROWD_TURNS = 200, 5


def warm_processes(mock: Mock, mode: Mode, rounds: int) -> Iterator[tuple[Case, Medians]]:
    with ExitStack() as stack:
        drivers = {n: stack.enter_context(_driver(n, mock, mode)) for n in CLIENTS}

        def sample(case: Case, name: str) -> tuple[float, set[str]]:
            return _sample(drivers[name], case.measure)

        for case in CASES[mode]:
            samples = _interleave(mock, case.script, 1 + rounds, partial(sample, case))
            yield case, {name: median(s[1:]) * case.scale for name, s in samples.items()}


def fresh_processes(mock: Mock, rounds: int) -> Iterator[tuple[str, Medians]]:
    def crowd(name: str) -> tuple[tuple[float, int], set[str]]:
        with _driver(name, mock, Mode.ASYNC) as driver:
            return _sample(driver, partial(measures.crowd, conversations=CROWD, turns=CROWD_TURNS))

    def first_reply(name: str) -> tuple[float, set[str]]:
        command = [sys.executable, "-m", "benchmarks.overhead.first_reply", name, mock.url]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
            reply = program.stdout.readline().strip()
            return (time.perf_counter() - start) * 1e3, {reply}

    # Without latency, some conversations would end before others began.
    crowds = _interleave(mock, replace(PLAIN, latency=0.05), rounds, crowd).items()
    label = f"{CROWD} conversations of {CROWD_TURNS} turns at once, CPU s"
    yield label, {name: median(cpu for cpu, _ in s) for name, s in crowds}
    yield "The same, peak MB", {name: median(peak / 1e6 for _, peak in s) for name, s in crowds}
    starts = _interleave(mock, PLAIN, rounds, first_reply).items()
    yield "Start to first reply, wall ms", {name: median(s) for name, s in starts}


@contextmanager
def _driver(name: str, mock: Mock, mode: Mode) -> Iterator[Remote]:
    with isolated(Driver, name, mock.url, mode) as driver:
        yield driver
        driver.call(Driver.close)


def _sample(driver: Remote, measure: Callable[[Driver], T]) -> tuple[T, set[str]]:
    return driver.call(measure), driver.call(Driver.pop_replies)


def _interleave(
    mock: Mock, script: Script, rounds: int, sample: Callable[[str], tuple[T, set[str]]]
) -> dict[str, list[T]]:
    """The order rotates, so that a busy spell on the machine falls on all alike."""
    names = list(CLIENTS)
    samples: dict[str, list[T]] = {name: [] for name in names}
    expected = None
    for _ in range(rounds):
        for name in names:
            with mock.playing(script) as heard:
                value, replies = sample(name)
            if replies != {"".join(script.pieces)}:
                raise RuntimeError(f"{name} did not return the scripted reply")
            expected = expected or sorted(request.fingerprint for request in heard)
            if sorted(request.fingerprint for request in heard) != expected:
                raise RuntimeError(f"{name} did not send the same messages as the others")
            samples[name].append(value)
        names.append(names.pop(0))
    return samples
