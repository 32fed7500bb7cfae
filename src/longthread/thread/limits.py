"""What a provider's refusals have taught about one conversation."""

from __future__ import annotations

import math
import time

from msgspec import Struct
from msgspec.structs import replace

# A limit that was only guessed, or that is a rate, may not hold for long.
CEILING_SECONDS = 600


class Limits(Struct, frozen=True):
    """They are not logged, so another process starts without them.

    Attributes:
        ceiling: A budget below the model's own, which holds until the clock reads `expires`.
        takes_recall: False once the model has accepted a request only without `recall`.
        checks_images: True once it has accepted one only without the images that we cannot read.
    """

    ceiling: int | None = None
    expires: float = math.inf
    takes_recall: bool = True
    checks_images: bool = False

    def with_ceiling(self, tokens: int, seconds: float = CEILING_SECONDS) -> Limits:
        return replace(self, ceiling=tokens, expires=time.monotonic() + seconds)

    def current(self) -> Limits:
        has_expired = self.ceiling and time.monotonic() > self.expires
        return replace(self, ceiling=None) if has_expired else self
