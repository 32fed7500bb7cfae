"""The table of the wire APIs, on the cases of the overhead benchmark."""

from contextlib import ExitStack
from statistics import median

from benchmarks.clients.longthread import Client
from benchmarks.harness.mock import Mock, mock_provider
from benchmarks.harness.process import Remote, isolated
from benchmarks.harness.report import table, verdict
from benchmarks.overhead import workload
from benchmarks.overhead.cases import CASES, Case
from benchmarks.overhead.driver import Driver, Mode

APIS = ("chat", "responses", "messages")
_TARGET = 1.3


def run(rounds: int) -> str:
    with mock_provider() as mock, ExitStack() as stack:
        drivers = [stack.enter_context(isolated(_driver, api, mock.url)) for api in APIS]
        cases = (case for case in CASES[Mode.ASYNC] if not case.script.calls)
        rows = [_row(case, mock, drivers, rounds) for case in cases]
    return table(("Async calls", *APIS, "responses / chat", "messages / chat", "Target"), rows)


def _driver(api: str, url: str) -> Driver:
    driver = Driver("Longthread", url, Mode.ASYNC)
    driver.client = Client(url, workload.tools(blocking=False), api=api)
    return driver


def _row(case: Case, mock: Mock, drivers: list[Remote], rounds: int) -> list[str | float]:
    samples: dict[Remote, list[float]] = {driver: [] for driver in drivers}
    for _ in range(1 + rounds):
        sent = set()
        for driver, times in samples.items():
            with mock.playing(case.script) as heard:
                times.append(driver.call(case.measure))
            if driver.call(Driver.pop_replies) != {"".join(case.script.pieces)}:
                raise RuntimeError("an API did not return the scripted reply")
            sent.add(tuple(request.messages for request in heard))
        if len(sent) != 1:
            raise RuntimeError("the APIs did not send the same numbers of messages")
    chat, *others = (median(times[1:]) * case.scale for times in samples.values())
    ratios = (f"{other / chat:.2f}x" for other in others)
    return [case.label, chat, *others, *ratios, verdict(_TARGET, met=max(others) <= _TARGET * chat)]
