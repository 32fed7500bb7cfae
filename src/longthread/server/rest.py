"""`/compress`, `/compress/batch` and `/health`."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, Request, Response
from msgspec import Meta, Struct
from msgspec.structs import asdict
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from longthread.compression.compress import CompressedResult, compress
from longthread.encoding import to_json
from longthread.errors import LongthreadError, MessageError
from longthread.messages import Json
from longthread.server.guard import refusal
from longthread.wire.dicts import DEFAULT_FORMAT
from longthread.wire.registry import BY_DICT_NAME

_LARGEST_BATCH = 100  # so that one request cannot hold a worker for long
_EXAMPLE = [{"role": "user", "content": "Hello"}]


class Job(Struct, forbid_unknown_fields=True):
    """A conversation to compress. What is left out has the default of `compress()`."""

    messages: Annotated[list[dict[str, Any]], Meta(examples=[_EXAMPLE])]
    format: Annotated[str, Meta(extra_json_schema={"enum": list(BY_DICT_NAME)})] = DEFAULT_FORMAT
    target_ratio: Annotated[float, Meta(gt=0, le=1, description="The share to keep.")] | None = None
    max_tokens: Annotated[int, Meta(gt=0, description="A hard limit.")] | None = None
    dedup: bool | None = None
    merge_tool_results: bool | None = None
    summarize_long: bool | None = None


class Batch(Struct):
    count: int
    results: list[CompressedResult]


_Jobs = Annotated[list[Job], Meta(max_length=_LARGEST_BATCH)]


def add_to(app: FastAPI) -> None:
    """Bodies are read here, on a thread. FastAPI would parse them on the event loop."""
    (job, result, jobs, batch), definitions = msgspec.json.schema_components(
        [Job, CompressedResult, _Jobs, Batch], ref_template="#/components/schemas/{name}"
    )

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/compress", openapi_extra=_operation(job, result))
    async def compress_one(request: Request) -> Response:
        return await run_in_threadpool(_answer, await request.body(), Job, _run)

    @app.post("/compress/batch", openapi_extra=_operation(jobs, batch))
    async def compress_many(request: Request) -> Response:
        return await run_in_threadpool(_answer, await request.body(), _Jobs, _run_all)

    @app.exception_handler(HTTPException)
    async def explain(request: Request, error: HTTPException) -> Response:
        response = refusal(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    app.openapi()["components"] = {"schemas": definitions}


def _answer(body: bytes, kind: Any, work: Callable[[Any], Struct]) -> Response:
    try:
        data = json.loads(body)  # unlike msgspec, it takes a byte-order mark and UTF-16
    except UnicodeDecodeError as error:
        return refusal(400, f"the body is not UTF-8 or UTF-16, from byte {error.start}")
    except ValueError as error:
        return refusal(400, f"the body is not JSON: {error}")
    except RecursionError:
        return refusal(400, "the body is nested too deeply")
    try:
        return Response(to_json(work(msgspec.convert(data, kind))), media_type="application/json")
    except (msgspec.ValidationError, UnicodeEncodeError, LongthreadError) as error:
        return refusal(422, str(error))


def _run(job: Job) -> CompressedResult:
    return compress(**{name: value for name, value in asdict(job).items() if value is not None})


def _run_all(jobs: list[Job]) -> Batch:
    results = []
    for index, job in enumerate(jobs):
        try:
            results.append(_run(job))
        except LongthreadError as error:
            raise MessageError(f"conversation {index}: {error}") from None
    return Batch(len(results), results)


def _operation(body: Json, reply: Json) -> Json:
    refused = {"description": "The body is not valid; `error.message` says where and why."}
    takes, gives = ({"content": {"application/json": {"schema": s}}} for s in (body, reply))
    return {
        "requestBody": takes | {"required": True},
        "responses": {"200": gives, "400": refused, "422": refused},
    }
