"""Turns finished episodes into summaries and facts.

Nothing is queued. What is due is read from the turns that no episode covers, so a crash loses no
work, and of two processes that do the same work only the first stores it.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Sequence
from itertools import accumulate

from sqlalchemy import func, select

from longthread import forks
from longthread.memory.distil import LONGEST_TURN, Distiller
from longthread.memory.prompts import Prompts
from longthread.memory.records import Record, Records
from longthread.memory.roles import model_for
from longthread.memory.search import Searcher
from longthread.memory.splitter import TimeSplitter
from longthread.models import ModelSource
from longthread.store.schema import memories

ASSISTANT = "assistant"

_MOST_TURNS, _MOST_TEXT = 40, 12_000  # of one episode, so that a small model can read it
_PER_REPLY = 3  # episodes; an imported backlog must not run up a bill unasked
_REST_SECONDS = 300  # after a failure
_KNOWN_FACTS = 20  # each of the newest and of the nearest
_log = logging.getLogger("longthread")


class Episodes:
    """
    Attributes:
        replying: The model of the agent that last used this memory.
    """

    def __init__(
        self,
        records: Records,
        searcher: Searcher,
        splitter: TimeSplitter,
        prompts: Prompts,
        model: ModelSource | None,
    ) -> None:
        self._records, self._searcher, self._splitter = records, searcher, splitter
        self._prompts, self._model = prompts, model
        self.replying: ModelSource | None = None
        self._working = forks.Lock()
        self._rests_until = 0.0

    def flush(self) -> int:
        with self._working:
            written = 0
            while turns := self._next(None):
                written += self._write(turns)
            return written

    def start(self) -> None:
        """Write some of the episodes that have ended, on a thread that does not delay an exit."""
        if time.monotonic() >= self._rests_until and self._working.acquire(blocking=False):
            threading.Thread(target=self._work, name="longthread-memory", daemon=True).start()

    def wait(self, timeout: float = -1) -> bool:
        """Whether what `start` began has ended within the time."""
        if ended := self._working.acquire(timeout=timeout):
            self._working.release()
        return ended

    def _work(self) -> None:
        try:
            for _ in range(_PER_REPLY):
                if not (turns := self._next(time.time())):
                    break
                self._write(turns)
        except Exception as error:
            self._rests_until = time.monotonic() + _REST_SECONDS
            _log.warning("an episode will be summarised later: %s", error)
        finally:
            self._working.release()

    def _next(self, now: float | None) -> Sequence[Record]:
        """The oldest episode that has ended by `now`; with None, whether or not it has."""
        c, database = memories.c, self._records.database
        due = c.user == self._records.owner, c.kind == "turn", c.episode.is_(None)
        waiting = *due, c.superseded_by.is_distinct_from(c.id)  # unless it was set aside
        groups = select(c.conversation, c.session).where(*waiting)
        with database.transaction() as connection:
            oldest_first = groups.group_by(c.conversation, c.session).order_by(func.min(c.at))
            conversations = connection.execute(oldest_first).all()
        for conversation, session in conversations:
            ids = select(c.id).where(*waiting, c.conversation == conversation, c.session == session)
            ids = ids.order_by(c.at, c.id).limit(_MOST_TURNS + 1).correlate(None)
            turns = self._records.read(c.id.in_(ids))
            if turns and (ended := self._ended(turns, now)):
                return ended
        return ()

    def _ended(self, turns: list[Record], now: float | None) -> list[Record]:
        # A reply follows at once, so it says nothing of the pace.
        asks = [turn.speaker != ASSISTANT for turn in turns]
        paced = [i for i, is_ask in enumerate(asks) if is_ask or i == 0 or not asks[i - 1]]
        first, *later = self._splitter.split([turns[i].at.timestamp() for i in paced])
        sizes = accumulate(min(len(turn.text), LONGEST_TURN) for turn in turns[:_MOST_TURNS])
        end = sum(size <= _MOST_TEXT for size in sizes)
        end = min(end, paced[len(first)]) if later else end
        if end < len(turns) or now is None:
            return turns[:end]
        return turns if now - turns[-1].at.timestamp() > self._splitter.patience(first) else []

    def _write(self, turns: Sequence[Record]) -> bool:
        distiller = Distiller(
            self._prompts,
            model_for("short_memory_model", self._model, self.replying),
            model_for("long_memory_model", self._model, self.replying),
        )
        episode = distiller.episode(turns)
        # A reply may repeat what a tool said, so facts come from the user's words alone.
        said = [turn for turn in turns if turn.speaker != ASSISTANT]
        facts = distiller.facts(episode, said, self._known(said)) if said else []
        return bool(self._records.add_episode(episode, facts))

    def _known(self, said: Sequence[Record]) -> list[Record]:
        """The facts that these turns are likeliest to repeat or contradict."""
        known = self._records.newest(["fact"], limit=_KNOWN_FACTS)
        if len(known) == _KNOWN_FACTS:
            query = " ".join(turn.text[: LONGEST_TURN // len(said)] for turn in said)
            known += self._searcher.search(query, _KNOWN_FACTS, ["fact"], False)
        return list({fact.id: fact for fact in known}.values())
