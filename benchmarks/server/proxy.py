"""What the proxy costs: CPU for a request, memory for many streams, and others' waiting."""

import asyncio
import json
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2

from benchmarks.growth.workload import Json, conversation
from benchmarks.harness.mock import Mock
from benchmarks.harness.report import table, verdict
from benchmarks.harness.script import Script
from benchmarks.overhead.workload import pieces
from benchmarks.server.rest import MESSAGES, chat
from benchmarks.server.subjects import Running, bare, longthread, running

_PATH = "/v1/chat/completions"
_SMALL_BUDGET, _LARGE_BUDGET = 16_000, 96_000
_TURNS, _TARGET = 40, 3
_STREAMS, _WAVES = 100, 8
_LARGE_MESSAGES = 20_000
_REPLY = pieces("reply")


def cpu(mock: Mock, rounds: int) -> str:
    rows = []
    for side, budget in (("Under", _LARGE_BUDGET), ("Over", _SMALL_BUDGET)):
        with running(longthread, mock.url, budget) as own, running(bare, mock.url) as floor:
            for manner, write in _MANNERS.items():
                with mock.playing(Script(_REPLY)) as heard:
                    samples = [
                        [_continued(server, f"{manner} {n}", write) for server in (own, floor)]
                        for n in range(rounds)
                    ]
                if (heard[0].messages < MESSAGES) != (side == "Over"):
                    raise RuntimeError(f"the conversation is not {side.lower()} the budget")
                ours, least = map(statistics.median, zip(*samples, strict=True))
                added = ours / least - 1
                met = verdict(_TARGET, met=added <= _TARGET)
                rows.append((f"{side} the budget, {manner}", ours, least, f"{added:.2f}x", met))
    header = ("CPU for a request, ms", "Longthread", "Bare loop", "Added / bare", "Target")
    return table(header, rows)


def _continued(server: Running, seed: str, write: Callable[[list[Json]], bytes]) -> float:
    """The mean over enough turns to hold a compaction, where there are any."""
    messages = chat(MESSAGES + 2 * _TURNS + 2, seed)
    first, *bodies = (write(messages[:n]) for n in range(MESSAGES + 1, len(messages), 2))
    with httpx2.Client(base_url=server.url, timeout=60) as client:
        client.post(_PATH, content=first).raise_for_status()
        start = server.cpu_seconds()
        for body in bodies:
            client.post(_PATH, content=body).raise_for_status()
        return (server.cpu_seconds() - start) / len(bodies) * 1_000


def streams(mock: Mock) -> str:
    """Every stream is a new conversation, so that the cache fills and has to evict."""
    script = Script(_REPLY, gap=0.01)
    with running(longthread, mock.url, _SMALL_BUDGET) as server, mock.playing(script):
        waves = [
            (asyncio.run(_wave(server.url, wave)), server.peak_megabytes())
            for wave in range(_WAVES)
        ]
    intact, peaks = zip(*waves, strict=True)
    header = (f"Wave of {_STREAMS} streams", *map(str, range(1, _WAVES + 1)))
    return table(header, [("Intact", *intact), ("Peak memory so far, MB", *peaks)])


async def _wave(url: str, wave: int) -> int:
    async def is_intact(body: bytes) -> bool:
        reply = (await client.post(_PATH, content=body)).raise_for_status()
        *events, end, _ = reply.text.split("\n\n")
        chunks = (json.loads(event.removeprefix("data:")) for event in events)
        text = "".join(c["delta"].get("content", "") for chunk in chunks for c in chunk["choices"])
        return (text, end) == ("".join(_REPLY), "data: [DONE]")

    rest = chat(MESSAGES, "streams")[1:-1]
    openings = ({"role": "user", "content": f"Task {wave}.{n}"} for n in range(_STREAMS))
    bodies = [_body([opening, *rest], stream=True) for opening in openings]
    async with httpx2.AsyncClient(base_url=url, timeout=120) as client:
        return sum(await asyncio.gather(*map(is_intact, bodies)))


def stalls(mock: Mock) -> str:
    large, small = conversation(_LARGE_MESSAGES + 1), chat(10, "small")[:-1]
    bodies = {
        "/compress": [json.dumps({"messages": m}).encode() for m in (large, small)],
        _PATH: [_body(m) for m in (large, small)],
    }
    with running(longthread, mock.url, _SMALL_BUDGET) as server, mock.playing(Script(_REPLY)):
        rows = [(f"`{path}`", *_waits(server.url + path, *pair)) for path, pair in bodies.items()]
    header = ("Wall time, ms", "Large request", "Small, alone", "Small, beside it", "The slowest")
    return table(header, rows)


def _waits(url: str, large: bytes, small: bytes) -> tuple[float, ...]:
    def wait(body: bytes) -> float:
        start = time.perf_counter()
        client.post(url, content=body).raise_for_status()
        return (time.perf_counter() - start) * 1_000

    headers = {"content-type": "application/json"}
    with httpx2.Client(headers=headers, timeout=120) as client, ThreadPoolExecutor(1) as pool:
        alone = [wait(small) for _ in range(20)]
        slow, beside = pool.submit(wait, large), []
        while not slow.done():
            beside.append(wait(small))
    return slow.result(), statistics.median(alone), statistics.median(beside), max(beside)


def _body(messages: list[Json], *, stream: bool = False) -> bytes:
    return json.dumps({"model": "gpt-4.1", "messages": messages, "stream": stream}).encode()


def _marked(messages: list[Json]) -> bytes:
    *earlier, last = messages
    block = {"type": "text", "text": last["content"], "cache_control": {"type": "ephemeral"}}
    return _body([*earlier, last | {"content": [block]}])


_MANNERS = {"whole": _body, "streamed": partial(_body, stream=True), "moving cache mark": _marked}
