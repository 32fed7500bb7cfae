"""One line on how full the context is and what the conversation has cost."""

from __future__ import annotations

import warnings

from longthread.errors import ContextWarning
from longthread.thread import Thread

_CELLS = 10


def gauge(thread: Thread) -> str:
    with warnings.catch_warnings(action="ignore", category=ContextWarning):
        view = thread.view()
    used, budget = round(view.tokens * view.budget.scale), view.budget.tokens
    full = min(round(_CELLS * used / budget), _CELLS)
    parts = [f"{'█' * full}{'░' * (_CELLS - full)} {used:,} / {budget:,} tokens"]
    if (usage := thread.usage).total_tokens:
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        parts.append(f"{usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out")
        parts.append(_price(thread.cost))
    return " · ".join(parts)


def _price(dollars: float | None) -> str:
    if dollars is None:
        return "price unknown"
    if dollars == 0:
        return "free"
    return f"${dollars:,.2f}" if dollars >= 1 else f"${max(dollars, 0.0001):.4f}"
