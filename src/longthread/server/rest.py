"""`/compress`, `/compress/batch` and `/health`."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from longthread.context.compress import CompressedResult, compress
from longthread.errors import LongthreadError, MessageError
from longthread.messages import Json, to_json
from longthread.messages.formats import Format
from longthread.server.guard import refusal

_LARGEST_BATCH = 100
_EXAMPLE: Json = {"messages": [{"role": "user", "content": "Hello"}], "target_ratio": 0.3}


class Job(BaseModel):
    """A conversation to compress. What is left out has the default of `compress()`."""

    model_config = ConfigDict(
        extra="forbid", strict=True, json_schema_extra={"examples": [_EXAMPLE]}
    )

    messages: list[dict[str, Any]]
    format: Format = "openai"
    target_ratio: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="The share to keep."
    )
    max_tokens: Annotated[int, Field(gt=0)] | None = Field(None, description="A hard limit.")
    dedup: bool | None = None
    merge_tool_results: bool | None = None
    summarize_long: bool | None = None

    def run(self) -> CompressedResult:
        return compress(**{name: value for name, value in self if value is not None})


class _Batch(msgspec.Struct):
    count: int
    results: list[CompressedResult]


def add_to(app: FastAPI) -> None:
    """The compressing routes are blocking functions, so they run on threads and stall no one."""
    (one, many), definitions = msgspec.json.schema_components(
        [CompressedResult, _Batch], ref_template="#/components/schemas/{name}"
    )

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/compress", responses=_responses(one), response_class=_Json)
    def compress_one(job: Job) -> Response:
        return _Json(job.run())

    @app.post("/compress/batch", responses=_responses(many), response_class=_Json)
    def compress_many(jobs: Annotated[list[Job], Body(max_length=_LARGEST_BATCH)]) -> Response:
        results = []
        for index, job in enumerate(jobs):
            try:
                results.append(job.run())
            except LongthreadError as error:
                raise MessageError(f"conversation {index}: {error}") from None
        return _Json(_Batch(len(results), results))

    for kind in (LongthreadError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    app.openapi()["components"]["schemas"] |= definitions


class _Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return to_json(content)


def _responses(schema: Json) -> dict[int | str, Json]:
    refused = {"description": "The body is not valid; `error.message` says where and why."}
    return {200: {"content": {"application/json": {"schema": schema}}}, 400: refused, 422: refused}


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = refusal(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):  # its own answer would echo the whole input
        faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors()[:5])
        return refusal(422, "; ".join(faults))
    return refusal(422, str(error))
