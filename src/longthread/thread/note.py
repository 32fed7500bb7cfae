"""The request for the note that a model adds to a digest."""

from __future__ import annotations

from itertools import accumulate, takewhile

from msgspec.structs import replace

from longthread.context.budget import Budget
from longthread.context.digest import note_tokens
from longthread.context.engine import Engine, Policy
from longthread.context.tally import Tally
from longthread.context.turn import CONTINUE
from longthread.messages import HumanMessage, Message
from longthread.thread.log import Log
from longthread.thread.preview import Previewer

# The digest keeps the names and figures far better than a summary does, so this asks for the rest.
_PROMPT = (
    "The older part of this conversation is about to be replaced by a list of its steps, with "
    "excerpts. Write a note to go with that list, for whoever carries on: where the work stands, "
    "what was decided or ruled out and why, and what is to be done next. Keep what still holds of "
    "any earlier note. Leave out details that the list will have, such as file contents and data."
)
# A compaction keeps the newest turns as they are, so the note may be written without a few of them.
_MOST_TURNS_UNSEEN = 3


def request_for_note(log: Log, policy: Policy, budget: Budget, prompt: str | bool) -> list[Message]:
    """The cached start of the view, or where that misses much, a compacted view of everything."""
    request = HumanMessage(
        f"{_PROMPT if prompt is True else prompt}\n"
        f"Call no tools. Reply with the note alone, in at most {note_tokens(budget) // 2} words."
    )
    reserve, live = budget.counter.count_message(request), log.history.live
    totals = accumulate(turn.tokens(budget.counter) for turn in live)
    turns = live[: sum(1 for _ in takewhile(lambda total: total <= budget.room - reserve, totals))]
    if turns and len(live) - len(turns) <= _MOST_TURNS_UNSEEN:
        view = Engine(log.history, policy, log.append).view_of(Tally(turns), budget)
    else:
        smaller = replace(budget, tokens=budget.tokens - int(reserve * budget.scale) - 1)
        view = Previewer(log).view(policy, smaller)
    return [*(view.messages[:-1] if view.messages[-1] is CONTINUE else view.messages), request]
