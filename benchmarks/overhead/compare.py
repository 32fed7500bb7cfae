"""Samples the clients in turn, and checks that they all did the same work."""

import os
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TypeVar

from benchmarks.clients import CLIENTS, NO_BLOCKING_STREAM
from benchmarks.harness.mock import Mock, mock_provider
from benchmarks.harness.process import Remote, isolated
from benchmarks.harness.script import Script
from benchmarks.overhead import measures
from benchmarks.overhead.cases import CASES, PLAIN, Case
from benchmarks.overhead.driver import Driver, Mode

T = TypeVar("T")
Medians = dict[str, float]  # by client
Row = tuple[str, Medians, float | None]  # with its label and target

CROWD, CROWD_TURNS = 200, 5


def warm_processes(mock: Mock, mode: Mode, rounds: int) -> Iterator[Row]:
    with ExitStack() as stack:
        drivers = {n: stack.enter_context(_driver(n, mock, mode)) for n in CLIENTS}

        def sample(case: Case, name: str) -> tuple[float, set[str]]:
            return _sample(drivers[name], case.measure)

        for case in CASES[mode]:
            unable = NO_BLOCKING_STREAM if case.streams and mode is Mode.BLOCKING else ()
            samples = _interleave(mock, case.script, 1 + rounds, partial(sample, case), unable)
            yield case.label, _warm_medians(samples, case.scale), case.target


def crowds(mock: Mock, rounds: int) -> Iterator[Row]:
    def sample(name: str) -> tuple[tuple[float, int], set[str]]:
        with _driver(name, mock, Mode.ASYNC) as driver:
            return _sample(driver, partial(measures.crowd, conversations=CROWD, turns=CROWD_TURNS))

    # Without latency, some conversations would end before others began.
    samples = _interleave(mock, replace(PLAIN, latency=0.05), rounds, sample).items()
    label = f"{CROWD} conversations of {CROWD_TURNS} turns at once, CPU s"
    yield label, {name: median(cpu for cpu, _ in s) for name, s in samples}, 2.5
    yield "The same, peak MB", {name: median(peak / 1e6 for _, peak in s) for name, s in samples}, 1


def starts(plain: Mock, rounds: int) -> Iterator[Row]:
    with TemporaryDirectory() as folder, mock_provider(bundle := Path(folder, "ca.pem")) as secure:
        # The first round compiles the bytecode, which an installer may not have done.
        variables = os.environ | {"SSL_CERT_FILE": str(bundle), "PYTHONDONTWRITEBYTECODE": ""}

        def sample(url: str, name: str) -> tuple[float, set[str]]:
            command = [sys.executable, "-m", "benchmarks.overhead.first_reply", name, url]
            reply, seconds = subprocess.check_output(command, env=variables, text=True).splitlines()
            return float(seconds), {reply}

        for label, mock in (("HTTP", plain), ("HTTPS", secure)):
            samples = _interleave(mock, PLAIN, 1 + rounds, partial(sample, mock.url))
            yield f"Start to first reply over {label}, ms", _warm_medians(samples, 1e3), 2


def _warm_medians(samples: dict[str, list[float]], scale: float) -> Medians:
    return {name: median(values[1:]) * scale for name, values in samples.items()}


@contextmanager
def _driver(name: str, mock: Mock, mode: Mode) -> Iterator[Remote]:
    with isolated(Driver, name, mock.url, mode) as driver:
        yield driver
        driver.call(Driver.close)


def _sample(driver: Remote, measure: Callable[[Driver], T]) -> tuple[T, set[str]]:
    return driver.call(measure), driver.call(Driver.pop_replies)


def _interleave(
    mock: Mock,
    script: Script,
    rounds: int,
    sample: Callable[[str], tuple[T, set[str]]],
    unable: Collection[str] = (),
) -> dict[str, list[T]]:
    """The order rotates, so that a busy spell on the machine falls on all alike."""
    names = [name for name in CLIENTS if name not in unable]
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
