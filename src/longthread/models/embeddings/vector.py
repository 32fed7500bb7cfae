"""The one door to every embedding model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from longthread import runtime
from longthread.encoding import well_formed
from longthread.errors import ConfigError, MessageError
from longthread.models.embeddings.local import LocalEmbedder
from longthread.models.embeddings.remote import RemoteEmbedder
from longthread.models.providers import find_endpoint
from longthread.validation import PositiveFloat, PositiveInt, checked
from longthread.wire.provider import Provider

DEFAULT_MODEL = "local/Xenova/all-MiniLM-L6-v2:quantized"
_ModelName = Annotated[
    str, Meta(pattern=r"\S", description="a string such as 'openai/text-embedding-3-small'")
]


class Vector:
    """An embedding model. Nothing is downloaded or sent before the first text.

    Args:
        model: As for an agent, or `local/OWNER/REPO[:VARIANT]` or `local/FOLDER` for ONNX weights.
        dim: Keep only this many leading dimensions.
        normalized: Scale each vector to length 1, after `dim` has cut it.

    Attributes:
        name: The model, with `@dim` if it is cut. Vectors made under one name are comparable.
    """

    @checked()
    def __init__(
        self,
        model: _ModelName = DEFAULT_MODEL,
        *,
        dim: PositiveInt | None = None,
        normalized: bool = False,
        provider: str | Provider | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: PositiveFloat = 120,
        max_retries: int = 2,
    ) -> None:
        if model == DEFAULT_MODEL and base_url is not None:
            raise ConfigError("base_url needs the name of a model on that server")
        self.name = f"{model}@{dim}" if dim else model
        self.dim, self.normalized = dim, normalized
        self._embedder: LocalEmbedder | RemoteEmbedder
        if model.startswith("local/") and base_url is None:
            if provider or api_key or headers:
                raise ConfigError(f"{model} runs here, and takes no provider, api_key or headers")
            self._embedder = LocalEmbedder(model.removeprefix("local/"))
        else:
            endpoint = find_endpoint(model, provider, base_url, api_key)
            self._embedder = RemoteEmbedder(endpoint, dim, headers or {}, timeout, max_retries)

    def __repr__(self) -> str:
        return f"Vector({self.name!r})"

    def vector(self, texts: str | Iterable[str]) -> NDArray[np.float32]:
        """One vector for a text, or a row for each of several, in their order."""
        return runtime.run(self.avector(texts))

    async def avector(self, texts: str | Iterable[str]) -> NDArray[np.float32]:
        """`vector`, for async code."""
        if not (batch := _checked(texts)):
            return np.empty((0, self.dim or 0), np.float32)
        rows = await self._embedder.embed(batch)
        if self.dim:
            if rows.shape[1] < self.dim:
                raise ConfigError(f"dim={self.dim}, but the model has only {rows.shape[1]}")
            rows = rows[:, : self.dim].copy()
        if self.normalized:
            lengths = np.linalg.norm(rows, axis=1, keepdims=True)
            np.divide(rows, lengths, out=rows, where=lengths > 0)
        return rows[0] if isinstance(texts, str) else rows


def _checked(texts: str | Iterable[str]) -> list[str]:
    is_one = isinstance(texts, str | bytes) or not isinstance(texts, Iterable)
    batch = []
    for index, text in enumerate([texts] if is_one else texts):
        if not isinstance(text, str):
            raise MessageError(f"text {index} must be a string, not {type(text).__name__}")
        batch.append(well_formed(text))
    return batch
