"""When a failed request is tried again."""

from __future__ import annotations

import asyncio
import random

from longthread import runtime
from longthread.errors import ModelError

# In seconds, as in OpenAI's SDK: the wait doubles from the first to the longest, and a provider
# that asks for more than `_LONGEST_WAIT` gets no retry.
_FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 8
_LONGEST_WAIT = 120


async def wait_to_retry(error: ModelError, attempt: int, max_retries: int) -> bool:
    """Wait as long as the provider asks, or back off. Returns False at once if it is no use."""
    backoff = min(_FIRST_WAIT * 2.0**attempt, _LONGEST_BACKOFF) * random.uniform(0.75, 1)
    wait = error.retry_after if error.retry_after and error.retry_after > 0 else backoff
    if not error.retryable or attempt >= max_retries or wait > _LONGEST_WAIT:
        return False
    await runtime.on_loop(asyncio.sleep(wait))
    return True
