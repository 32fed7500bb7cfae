"""A graph's HTTP endpoint: JSON or text in; JSON or server-sent events out."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from longthread import tracing
from longthread.encoding import as_json
from longthread.errors import NodeError
from longthread.graph.events import GraphEvent
from longthread.graph.runner import Runner

_MAX_MEGABYTES = 16  # A request's body is held in memory whole.


async def answer(runner: Runner, request: Request) -> Response:
    try:
        inputs = await _read(request)
        if "text/event-stream" in request.headers.get("accept", ""):
            return StreamingResponse(
                _frames(runner, inputs, request), media_type="text/event-stream"
            )
        with tracing.resumed(request.headers):
            return _json(await runner.ainvoke(inputs))
    except HTTPException as refusal:
        return _json({"error": refusal.detail}, refusal.status_code)
    except NodeError as error:
        return _json({"error": str(error), "node": error.node}, 500)


async def _read(request: Request) -> Any:
    if request.method != "POST":
        raise HTTPException(405, "POST the graph's input")
    # Browsers let any page post text to any address, loopback included.
    if request.headers.get("sec-fetch-site") == "cross-site":
        raise HTTPException(403, "pages of other sites may not run this graph")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_MEGABYTES << 20:
            raise HTTPException(413, f"the input is larger than {_MAX_MEGABYTES} MB")
    is_json = request.headers.get("content-type", "").lower().startswith("application/json")
    try:
        return msgspec.json.decode(body) if is_json else body.decode()
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the input cannot be read: {error}") from None


async def _frames(runner: Runner, inputs: Any, request: Request) -> AsyncGenerator[str, None]:
    # A failure has been sent as a "flow_error" event by the time that it is raised.
    with suppress(NodeError), tracing.resumed(request.headers):
        async with aclosing(runner.astream(inputs)) as events:
            async for event in events:
                yield f"data: {as_json(_with_error_as_text(event))}\n\n"


def _with_error_as_text(event: GraphEvent) -> GraphEvent:
    failed = event.kind.endswith("error")
    return msgspec.structs.replace(event, data=str(event.data)) if failed else event


def _json(value: Any, status: int = 200) -> Response:
    return Response(as_json(value), status, media_type="application/json")
