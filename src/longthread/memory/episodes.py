"""Turns finished episodes into summaries and facts.

There is no queue. The work to do is the turns that no episode covers yet, so a crash loses none,
and if two processes do the same work, only the first stores it.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Sequence
from itertools import accumulate

from sqlalchemy import func, select

from longthread import forks
from longthread.memory.prompts import Prompts, model_for
from longthread.memory.records import Record, Records
from longthread.memory.search import Searcher
from longthread.memory.splitter import TimeSplitter
from longthread.memory.summaries import TURN_CHARS_READ, Summariser
from longthread.models import ModelSource
from longthread.store.schema import memories

ASSISTANT = "assistant"

_MAX_EPISODE_TURNS = 40  # A small model must be able to read a whole episode.
_MAX_EPISODE_CHARS = 12_000  # This limits long turns, for the same reason.
_MAX_EPISODES_PER_REPLY = 3  # An imported backlog must not run up a large bill at once.
_RETRY_SECONDS = 300  # A model that is down should not be called again after every reply.
_KNOWN_FACTS = 20  # The model is shown this many newest facts and as many similar ones, not all.
_log = logging.getLogger("longthread")


class EpisodeWriter:
    """Finds one owner's finished episodes, and stores a summary and facts for each.

    Attributes:
        chat_model: The model of the agent that last used this memory.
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
        self.chat_model: ModelSource | None = None
        self._working = forks.Lock()
        self._retry_at = 0.0

    def flush(self) -> int:
        with self._working:
            written = 0
            while turns := self._next(None):
                written += self._write(turns)
            return written

    def start(self) -> None:
        """Write some of the episodes that have ended, on a thread that does not delay an exit."""
        if time.monotonic() >= self._retry_at and self._working.acquire(blocking=False):
            threading.Thread(target=self._work, name="longthread-memory", daemon=True).start()

    def wait(self, timeout: float = -1) -> bool:
        """Wait for the work that `start` began, and return whether it ended in time."""
        if ended := self._working.acquire(timeout=timeout):
            self._working.release()
        return ended

    def _work(self) -> None:
        try:
            for _ in range(_MAX_EPISODES_PER_REPLY):
                if not (turns := self._next(time.time())):
                    break
                self._write(turns)
        except Exception as error:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            _log.warning("an episode will be summarised later: %s", error)
        finally:
            self._working.release()

    def _next(self, now: float | None) -> Sequence[Record]:
        """The turns of the oldest episode that has ended by `now`. With None, it need not have."""
        c, database = memories.c, self._records.database
        due = c.user == self._records.owner, c.kind == "turn", c.episode.is_(None)
        waiting = *due, c.superseded_by.is_distinct_from(c.id)  # See `legacy._separate`.
        groups = select(c.conversation, c.session).where(*waiting)
        with database.transaction() as connection:
            oldest_first = groups.group_by(c.conversation, c.session).order_by(func.min(c.at))
            conversations = connection.execute(oldest_first).all()
        for conversation, session in conversations:
            ids = select(c.id).where(*waiting, c.conversation == conversation, c.session == session)
            ids = ids.order_by(c.at, c.id).limit(_MAX_EPISODE_TURNS + 1).correlate(None)
            turns = self._records.read(c.id.in_(ids))
            if turns and (ended := self._ended(turns, now)):
                return ended
        return ()

    def _ended(self, turns: list[Record], now: float | None) -> list[Record]:
        """The first episode among these turns, or nothing if it may still go on."""
        # A reply follows its question at once, so that gap says nothing about the user's pace.
        is_user = [turn.speaker != ASSISTANT for turn in turns]
        paced = [i for i, by_user in enumerate(is_user) if by_user or i == 0 or not is_user[i - 1]]
        first, *later = self._splitter.split([turns[i].at.timestamp() for i in paced])
        sizes = accumulate(
            min(len(turn.text), TURN_CHARS_READ) for turn in turns[:_MAX_EPISODE_TURNS]
        )
        end = sum(size <= _MAX_EPISODE_CHARS for size in sizes)
        end = min(end, paced[len(first)]) if later else end
        if end < len(turns) or now is None:
            return turns[:end]
        return turns if now - turns[-1].at.timestamp() > self._splitter.patience(first) else []

    def _write(self, turns: Sequence[Record]) -> bool:
        summariser = Summariser(
            self._prompts,
            model_for("short_memory_model", self._model, self.chat_model),
            model_for("long_memory_model", self._model, self.chat_model),
        )
        episode = summariser.episode(turns)
        # A reply may repeat what a tool said, so facts come from the user's words alone.
        user_turns = [turn for turn in turns if turn.speaker != ASSISTANT]
        facts = []
        if user_turns:
            facts = summariser.facts(episode, user_turns, self._related_facts(user_turns))
        return bool(self._records.add_episode(episode, facts))

    def _related_facts(self, user_turns: Sequence[Record]) -> list[Record]:
        """The facts that these turns are likeliest to repeat or contradict."""
        known = self._records.newest(["fact"], limit=_KNOWN_FACTS)
        if len(known) == _KNOWN_FACTS:
            query = " ".join(turn.text[: TURN_CHARS_READ // len(user_turns)] for turn in user_turns)
            known += self._searcher.search(query, _KNOWN_FACTS, ["fact"], False)
        return list({fact.id: fact for fact in known}.values())
