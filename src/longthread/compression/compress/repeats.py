"""Removes what a conversation says more than once. The newest copy stays, as it is in force."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby

from longthread.compression.compress.categories import Category
from longthread.compression.compress.draft import Draft
from longthread.context.strategies.duplicates import duplicates
from longthread.context.turn import Turn, has_verbatim
from longthread.messages import Message


def drop_duplicates(draft: Draft) -> None:
    threshold = draft.settings.dedup_threshold
    for turn, copy in duplicates(list(draft.turns), draft.size, threshold, keep_latest=True):
        # Repeated calls are merged, which keeps their count. A copy of another category might be
        # dropped where this turn would have been preserved.
        is_plain = not turn.call_ids and draft.categories[turn.id] is draft.categories[copy.id]
        if is_plain and not draft.is_required(turn):
            draft.drop(turn, "duplicate")
            draft.copies[turn.id] = copy.head


def merge_results(draft: Draft) -> None:
    _join_orphans(draft)
    _count_repeats(draft)


def _join_orphans(draft: Draft) -> None:
    """Results that came without calls need one made up for each; a run of them can share one."""

    def kind(turn: Turn) -> tuple[str | None, Category] | None:
        first = turn.messages[0]
        if first.role != "tool" or first.media or first.pinned:
            return None
        return first.name, draft.categories[first.id]

    for key, run in groupby(list(draft.turns), kind):
        results = [turn.messages[0] for turn in run]
        if key and len(results) > 1:
            _merge(draft, results, "\n".join(result.content for result in results))


def _count_repeats(draft: Draft) -> None:
    same: dict[tuple[str, str, str, bool], list[Message]] = defaultdict(list)
    for turn in draft.turns:
        for call, result in () if has_verbatim(turn) else turn.calls_and_results:
            if result and not result.media:
                text = draft.form(result).content
                same[call.name, call.arguments, text, result.is_error].append(result)
    for (_, _, text, _), results in same.items():
        if len(results) > 1:
            _merge(draft, results, f"{text} [×{len(results)}]")


def _merge(draft: Draft, results: list[Message], text: str) -> None:
    *earlier, newest = results
    for result in earlier:
        draft.drop_result(result, "merged")
        draft.copies[result.id] = newest
    draft.show(newest, newest.with_text(text))
