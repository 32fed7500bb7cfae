"""`local/…`: a model that runs in a child process, started when it is first needed."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import TYPE_CHECKING

from longthread import runtime
from longthread.errors import ConfigError
from longthread.messages import AIMessage, AIMessageChunk, Request
from longthread.models.base import Model
from longthread.models.providers import PROVIDERS, Endpoint
from longthread.models.remote import RemoteModel
from longthread.models.settings import ModelSettings

if TYPE_CHECKING:
    from longthread.models.local import LocalServer


class EmbeddedModel(Model):
    provider, self_hosted = "local", True

    def __init__(self, name: str, settings: ModelSettings) -> None:
        if needless := settings.keys() & {"api_key", "provider"}:
            raise ConfigError(f"an embedded model takes no {min(needless)}")
        self.name, self.max_tokens = name, settings.get("max_tokens")
        self._settings = settings
        self._server: LocalServer | None = None
        self._remote: RemoteModel | None = None

    @runtime.loop_free
    async def prepare(self) -> None:
        from longthread.models.local import serve

        window = self._settings.get("context_window")
        server = await runtime.in_thread(lambda: serve(self.name, window=window))
        if server is not self._server:  # the first, or the successor of one that died
            self._server = server
            provider = replace(PROVIDERS["llamacpp"], name=self.provider)
            endpoint = Endpoint(provider, self.name, server.base_url, server.api_key)
            self.window, self._remote = server.window, RemoteModel(endpoint, self._settings)

    def generate(self, request: Request) -> AsyncGenerator[AIMessageChunk | AIMessage, None]:
        assert self._remote, "prepare() comes first"
        return self._remote.generate(request)
