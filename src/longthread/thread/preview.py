"""What the model would be sent next, worked out without logging anything."""

from __future__ import annotations

from msgspec.structs import replace

from longthread.context.budget import Budget
from longthread.context.engine import Engine, Policy
from longthread.context.entries import Decision
from longthread.context.history import History
from longthread.context.view import View
from longthread.thread.log import Log


class _DecisionDueError(Exception):
    pass


class Previewer:
    """The engine is deterministic, so a run comes to the decisions that were only tried here."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._last: tuple[object, View] | None = None

    def view(self, policy: Policy, budget: Budget) -> View:
        log = self._log
        with log:
            state = log.version, len(log.entries), policy, budget
            if self._last is None or self._last[0] != state:
                view = _as_it_stands(log.history, policy, budget)
                if view is None:
                    scratch = History(log.path_entries())
                    view = Engine(scratch, policy, scratch.apply).view(budget)
                self._last = state, view
            view = self._last[1]
        return replace(view, messages=view.messages[:])


def _as_it_stands(history: History, policy: Policy, budget: Budget) -> View | None:
    """The view if it needs no decision, which spares folding the log again."""

    def refuse(_: Decision) -> None:
        raise _DecisionDueError

    engine = Engine(history, policy, refuse)
    unseen = [turn for turn in history.live if not turn.results_checked]
    try:
        return None if engine.overflows(budget) else engine.view(budget)
    except _DecisionDueError:
        return None
    finally:
        for turn in unseen:  # a run must still look at them, since its budget may be smaller
            turn.results_checked = False
