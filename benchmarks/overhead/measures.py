"""One sample of each measure, taken in the client's process. Times are CPU seconds."""

import asyncio
import gc
import resource
import sys
import time
from statistics import median

from benchmarks.overhead.driver import Driver
from benchmarks.overhead.workload import MESSAGE_TOKENS, history, message

_TIMED_TURNS, _STREAMS = 3, 5
_DEFAULT_BUDGET = 96_000


def turn(driver: Driver, messages: int, conversations: int) -> float:
    """A turn of a conversation under way. The timed turns' histories average `messages`."""
    spent = 0.0
    gc.collect()
    for number in range(conversations):
        past = history(messages - _TIMED_TURNS - 1, str(number))
        chat = driver.client.start(past, _budget(messages))
        first, *rest = [(chat, message(f"{number} {n}")) for n in range(1 + _TIMED_TURNS)]
        driver.take([first])
        spent += driver.take(rest)
    return spent / (conversations * _TIMED_TURNS)


def first_turn(driver: Driver, messages: int) -> float:
    """Loading a history and answering once: what `turn` leaves out."""
    past, text = history(messages, "loaded"), message("first")
    gc.collect()
    start = time.process_time()
    driver.take([(driver.client.start(past, _budget(messages)), text)])
    return time.process_time() - start


def whole_run(driver: Driver, repeats: int) -> float:
    """A new conversation's first turn, with all the steps that the script gives it."""
    gc.collect()
    return driver.take([(driver.client.start(), message("task")) for _ in range(repeats)]) / repeats


def chunk(driver: Driver, chunks: int) -> float:
    """A streamed turn over its number of chunks, so with a share of the turn's fixed cost.

    The median of several, as the cost of waking up varies twofold from one second to the next.
    """
    gc.collect()
    turns = ([(driver.client.start(), message("stream"))] for _ in range(_STREAMS))
    return median(driver.take(turn, stream=True) for turn in turns) / chunks


def crowd(driver: Driver, conversations: int, turns: int) -> tuple[float, int]:
    """Concurrent conversations: their CPU, and the process's peak memory in bytes."""
    texts = [[message(f"{number} {n}") for n in range(turns)] for number in range(conversations)]

    async def converse(questions: list[str]) -> None:
        chat = driver.client.start()
        await driver.atake([(chat, text) for text in questions])

    async def everyone() -> None:
        await asyncio.gather(*map(converse, texts))

    driver.take([(driver.client.start(), message("warm-up"))])
    start = time.process_time()
    driver.runner.run(everyone())
    spent, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return spent, peak if sys.platform == "darwin" else peak * 1024


def _budget(messages: int) -> int:
    """Just enough: a boundless budget would spare Longthread from counting tokens."""
    return max(_DEFAULT_BUDGET, messages * MESSAGE_TOKENS * 3 // 2)
