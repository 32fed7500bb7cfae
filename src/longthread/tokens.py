"""Token counts, context windows and prices. Their libraries are slow to load, so they load late."""

from __future__ import annotations

import functools
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from longthread.encoding import well_formed

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

EncoderType = Literal["cl100k_base", "o200k_base", "o200k_harmony"]
DEFAULT_ENCODER: EncoderType = "cl100k_base"


def count_tokens(encoder: EncoderType, text: str) -> int:
    return _truncate()(text if text.isascii() else well_formed(text), 0, encoder)[1]


@functools.cache
def _truncate() -> Callable[[str, int, str], tuple[str, int]]:
    """It reports the whole count too, without the thread set-up that `batch_count` pays."""
    import toktok

    return toktok.truncate  # type: ignore[no-any-return]


def context_window(provider: str, model: str) -> int | None:
    listing = _listing(provider, model)
    return listing[1].context_window if listing else None


def list_price(provider: str, model: str, at: float, **tokens: int) -> float | None:
    """US dollars for a call at a given time, or None for a model that is not listed."""
    listing = _listing(provider, model)
    if listing is None:
        return None
    from genai_prices import Usage

    seller, listed = listing
    when = datetime.fromtimestamp(at, UTC)
    price = listed.calc_price(Usage(**tokens), seller, genai_request_timestamp=when)
    return float(price.total_price)


@functools.lru_cache(maxsize=256)
def _listing(provider: str, model: str) -> tuple[Provider, ModelInfo] | None:
    from genai_prices.data_snapshot import get_snapshot

    for seller, name in ((provider or None, model), (None, model.rpartition("/")[2])):
        try:
            return get_snapshot().find_provider_model(name.lower(), None, seller, None)
        except LookupError:
            continue
    return None
