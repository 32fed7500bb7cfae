"""The servers: each on uvicorn with the same settings, on loopback, in a process of its own."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import uvicorn

from benchmarks.harness.process import Remote, isolated


def longthread(upstream: str | None = None, budget: int | None = None) -> Any:
    from longthread.server import create_app

    return create_app(upstream=upstream, budget=budget)


def agent_ctx_compress() -> Any:
    from context_compressor.server import app

    return app


def bare(upstream: str) -> Any:
    """Forwards bytes both ways, and looks at none of them."""
    client = httpx2.AsyncClient(base_url=upstream.removesuffix("/v1"))

    async def app(scope: Any, receive: Any, send: Any) -> None:
        parts = [await receive()]
        while parts[-1].get("more_body"):
            parts.append(await receive())
        body = b"".join(part["body"] for part in parts)
        async with client.stream(
            "POST", scope["path"], content=body, headers=scope["headers"]
        ) as reply:
            await send({"type": "http.response.start", "status": 200, "headers": reply.headers.raw})
            async for read in reply.aiter_raw():
                await send({"type": "http.response.body", "body": read, "more_body": True})
        await send({"type": "http.response.body"})

    return app


class Running:
    def __init__(self, process: Remote) -> None:
        self._process = process
        self.url: str = process.call(_url)

    def cpu_seconds(self) -> float:
        return self._process.call(_cpu_seconds)

    def peak_megabytes(self) -> float:
        return self._process.call(_peak_megabytes)


@contextmanager
def running(make: Callable[..., Any], *args: Any) -> Iterator[Running]:
    with isolated(_listen, make, *args) as process:
        yield Running(process)


def _listen(make: Callable[..., Any], *args: Any) -> socket.socket:
    listener = socket.create_server(("127.0.0.1", 0), backlog=1_024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        make(*args), log_level="warning", lifespan="off", timeout_keep_alive=600
    )
    threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()
    return listener


def _url(listener: socket.socket) -> str:
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _cpu_seconds(_: object) -> float:
    return time.process_time()


def _peak_megabytes(_: object) -> float:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024
