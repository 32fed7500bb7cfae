"""A model provider on loopback, which follows a script and notes what it is sent."""

import asyncio
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from benchmarks.harness import chat_api, messages_api, responses_api, tls
from benchmarks.harness.process import Remote, isolated
from benchmarks.harness.script import Heard, Script

_APIS = {
    b"/v1/chat/completions": chat_api.answer,
    b"/v1/responses": responses_api.answer,
    b"/v1/messages": messages_api.answer,
}
_EVENT_NAME = re.compile(rb'{"type":"([^"]+)"')  # Chat Completions' events have none
_WHOLE = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
_STREAM = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)


class Mock:
    """The handle of a server that runs in another process."""

    def __init__(self, server: Remote) -> None:
        self._server = server
        self.url: str = server.call(_Server.url)

    @contextmanager
    def playing(self, script: Script) -> Iterator[list[Heard]]:
        """Follow a script. When the block ends, the list holds its requests."""
        heard: list[Heard] = []
        self._server.call(_Server.load, script)
        yield heard
        heard += self._server.call(_Server.heard)


@contextmanager
def mock_provider(bundle: Path | None = None) -> Iterator[Mock]:
    """With `bundle` it speaks HTTPS, and writes there the certificates for clients to trust."""
    with isolated(_Server, bundle) as server:
        yield Mock(server)


class _Server:
    def __init__(self, bundle: Path | None) -> None:
        self.load(Script(()))
        self._tls = tls.server_context(bundle) if bundle else None
        self._socket = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=asyncio.run, args=(self._serve(),), daemon=True).start()

    def url(self) -> str:
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self._socket.getsockname()[1]}/v1"

    def load(self, script: Script) -> None:
        self._script = script
        self._heard: list[Heard] = []

    def heard(self) -> list[Heard]:
        return self._heard

    async def _serve(self) -> None:
        server = await asyncio.start_server(
            self._talk, sock=self._socket, backlog=1024, ssl=self._tls
        )
        await server.serve_forever()

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                (length,) = re.findall(rb"(?i)content-length: (\d+)", head)
                body = await reader.readexactly(int(length))
                heard, reply = _APIS[head.split()[1]](body, self._script)
                self._heard.append(heard)
                await asyncio.sleep(self._script.latency)
                if isinstance(reply, bytes):
                    writer.write(_WHOLE % (len(reply), reply))
                else:
                    await self._stream(reply, writer)

    async def _stream(self, events: list[bytes], writer: asyncio.StreamWriter) -> None:
        """Each event is one write and one HTTP chunk, as from a real provider."""
        writer.write(_STREAM)
        for data in events:
            if self._script.gap:
                await asyncio.sleep(self._script.gap)
            named = _EVENT_NAME.match(data)
            event = (b"event: %b\n" % named[1] if named else b"") + b"data: %b\n\n" % data
            writer.write(b"%x\r\n%b\r\n" % (len(event), event))
        writer.write(b"0\r\n\r\n")
