"""The engine over HTTP: REST routes, and a proxy in front of a provider."""

from __future__ import annotations

from importlib.metadata import version

from fastapi_offline import FastAPIOffline
from starlette.routing import Route
from starlette.types import ASGIApp

from longthread.server import rest
from longthread.server.guard import Guard
from longthread.server.proxy import Proxy

__all__ = ["create_app"]


def create_app(
    *, upstream: str | None = None, budget: int | None = None, token: str | None = None
) -> ASGIApp:
    """Without a token, the app answers only requests that are addressed to loopback."""
    app = FastAPIOffline(title="Longthread", version=version("longthread"), redoc_url=None)
    rest.add_to(app)
    if upstream:
        proxy = Proxy(upstream, budget)
        app.router.routes[:0] = [Route(path, proxy, methods=[m]) for m, path in proxy.routes]
    return Guard(app, token)
