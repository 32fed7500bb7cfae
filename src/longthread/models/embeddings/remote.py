"""Embeddings from `/embeddings`, in batches as large as the server takes."""

from __future__ import annotations

import base64
import itertools
import re
from collections.abc import Mapping

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from longthread.encoding import byte_size, to_json
from longthread.errors import BadRequestError, ContextOverflowError, ModelError
from longthread.messages import Json
from longthread.models.http import Address, Poster
from longthread.models.providers import Endpoint
from longthread.models.retries import wait_to_retry
from longthread.wire.failures import classify, explain

_MOST_TEXTS = 512  # in one request; a server that takes fewer gets half as many until it accepts
_MOST_BYTES = 300_000  # OpenAI takes this many tokens at once, and a token is a byte or more
_TOO_MUCH = re.compile(r"batch|too (many|large|long)|at most|max|exceed|limit", re.IGNORECASE)


class _Item(Struct):
    embedding: str | list[float]
    index: int = 0


class _Reply(Struct):
    data: list[_Item]


class RemoteEmbedder:
    def __init__(
        self,
        endpoint: Endpoint,
        dim: int | None,
        headers: Mapping[str, str],
        timeout: float,
        max_retries: int,
    ) -> None:
        self._who = "/".join(filter(None, (endpoint.provider.name, endpoint.model)))
        self._key = (endpoint.api_key or "").strip()
        login = {"authorization": f"Bearer {self._key}"} if self._key else {}
        self._poster = Poster(
            Address(endpoint.base_url, "/embeddings", timeout), {**login, **headers}
        )
        self._fields: Json = {"model": endpoint.model, "encoding_format": "base64"}
        if dim:
            self._fields["dimensions"] = dim
        self._max_retries, self._most_texts = max_retries, _MOST_TEXTS

    async def embed(self, texts: list[str]) -> NDArray[np.float32]:
        rows: list[NDArray[np.float32]] = []
        most = self._most_texts
        try:
            while len(rows) < len(texts):
                batch = _within_bytes(texts[len(rows) : len(rows) + most])
                try:
                    rows += await self._request(batch)
                except BadRequestError as error:
                    if not (
                        isinstance(error, ContextOverflowError) or _TOO_MUCH.search(str(error))
                    ):
                        raise
                    if len(batch) == 1:
                        error.args = (f"text {len(rows)}: {error}",)
                        raise
                    most = len(batch) // 2
            if len({row.size for row in rows}) > 1:
                raise ModelError("the vectors differ in length")
        except ModelError as error:
            raise explain(error, self._who, self._key) from None
        self._most_texts = most  # only now is it clear that no single text was to blame
        return np.stack(rows)

    async def _request(self, batch: list[str]) -> list[NDArray[np.float32]]:
        inputs = [text or " " for text in batch]  # an empty text is refused
        attempts = itertools.count()
        while True:
            fields = self._fields
            try:
                reads = self._poster.post(to_json({**fields, "input": inputs}))
                return _decode(b"".join([b"".join(read) async for read in reads]), len(batch))
            except ModelError as error:
                # Both are savings that not every server offers; `dim` is applied here anyway.
                refused = {f for f in fields.keys() - {"model"} if f in str(error)}
                if refused and isinstance(error, BadRequestError):
                    self._fields = {f: value for f, value in fields.items() if f not in refused}
                elif not await wait_to_retry(error, next(attempts), self._max_retries):
                    raise


def _within_bytes(texts: list[str]) -> list[str]:
    fitting = sum(total <= _MOST_BYTES for total in itertools.accumulate(map(byte_size, texts)))
    return texts[: max(1, fitting)]


def _decode(body: bytes, expected: int) -> list[NDArray[np.float32]]:
    try:
        items = sorted(msgspec.json.decode(body, type=_Reply).data, key=lambda item: item.index)
        rows = [_row(item.embedding) for item in items]
    except ValueError:
        text = body[:2_000].decode(errors="replace")
        if '"error"' in text:
            raise classify(text, None, {}) from None
        raise ModelError(f"not an embeddings reply; is the URL right? {text}") from None
    if len(rows) != expected:
        raise ModelError(f"{len(rows)} vectors came back for {expected} texts")
    if not all(row.size and np.isfinite(row).all() for row in rows):
        raise ModelError("a vector came back empty or not finite")
    return rows


def _row(embedding: str | list[float]) -> NDArray[np.float32]:
    if isinstance(embedding, str):
        return np.frombuffer(base64.b64decode(embedding), "<f4")
    return np.array(embedding, np.float32)
