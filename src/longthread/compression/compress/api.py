"""The two entry points."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Unpack

from longthread import runtime
from longthread.compression.compress.draft import Draft
from longthread.compression.compress.reduction import Reduction
from longthread.compression.compress.repeats import drop_duplicates, merge_results
from longthread.compression.compress.result import CompressedResult, result_of
from longthread.compression.compress.settings import Options, Settings
from longthread.compression.compress.summaries import summarize


def compress(
    messages: Iterable[object], target_ratio: float | None = None, **options: Unpack[Options]
) -> CompressedResult:
    """A smaller, valid copy of a conversation, with a report of what was removed.

    Args:
        messages: Dicts, SDK objects or Longthread's messages. They are not changed.
        target_ratio: The share of the tokens to keep: by default 0.3, or with `max_tokens` all
            that fit. Requests, preferences, decisions and errors outrank it.
        **options: Such as `max_tokens`, a hard limit; docs/compress.md has them all.

    Raises:
        BudgetError: What has to stay is larger than `max_tokens`.
        MessageError: A message is malformed.
    """
    if options.get("summarizer") is not None:
        return runtime.run(acompress(messages, target_ratio, **options))
    return _finish(_plan(messages, Settings(target_ratio, **options)))


async def acompress(
    messages: Iterable[object], target_ratio: float | None = None, **options: Unpack[Options]
) -> CompressedResult:
    """`compress`, without blocking the event loop."""
    settings = Settings(target_ratio, **options)
    reduction = await runtime.in_thread(lambda: _plan(messages, settings))
    summaries: list[str | Exception] = []
    if settings.summarizer is not None:
        texts = await runtime.in_thread(reduction.texts)
        summaries = await summarize(settings.summarizer, texts, reduction.allowance)
    return await runtime.in_thread(lambda: _finish(reduction, summaries))


def _plan(messages: Iterable[object], settings: Settings) -> Reduction:
    draft = Draft(messages, settings)
    if settings.dedup:
        drop_duplicates(draft)
    if settings.merge_tool_results:
        merge_results(draft)
    return Reduction(draft)


def _finish(reduction: Reduction, summaries: Sequence[str | Exception] = ()) -> CompressedResult:
    reduction.finish(summaries)
    return result_of(reduction.draft)
