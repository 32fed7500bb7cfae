"""The killing and the checking, for the benchmark and the tests alike."""

import contextlib
import multiprocessing
import os
import random
import signal
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from benchmarks.crash.forks import NO_FORK, WAYS
from benchmarks.crash.worker import work
from longthread import ChatProject, ChatSession, HumanMessage, Message
from longthread.messages import calls_of

_KILLS_PER_SESSION = 20
_LONGEST_LIFE = 0.1  # seconds


@dataclass
class Outcome:
    after_a_fork: int = 0
    acknowledged: int = 0
    lost: int = 0
    tools_run: int = 0
    repeated: int = 0
    requests: int = 0
    invalid: int = 0
    killed_in_a_tool: int = 0
    compactions: int = 0

    @property
    def faults(self) -> int:
        return self.lost + self.repeated + self.invalid


def trial(db: str, kills: int, seed: int = 0) -> Outcome:
    """Each life resumes the session that the one before it was killed in."""
    chance, outcome, project = random.Random(seed), Outcome(), ChatProject.open("crash", db=db)
    for done in range(0, kills, _KILLS_PER_SESSION):
        session = project.new_session(compression_max_tokens=3_000)
        session.append(HumanMessage("Begin."))
        runs: Counter[str | None] = Counter()
        ids = str(session.id), str(project.new_session().id)
        for life in range(done, min(done + _KILLS_PER_SESSION, kills)):
            project.database.engine.dispose()  # a connection here would shield SQLite's log
            way = life % len(WAYS)
            reports = _one_life(db, ids, way, chance)
            session, beside = (project.get_session(id=id) for id in ids)
            outcome.after_a_fork += WAYS[way] is not NO_FORK
            outcome.acknowledged += len(reports["acknowledged"])
            outcome.lost += len(set(reports["acknowledged"]) - _ids_in(session) - _ids_in(beside))
            outcome.requests += len(reports["asked"])
            outcome.invalid += sum(map(bool, reports["asked"]))
            history = session.thread.log.history
            in_a_tool = any(map(history.has_started, history.unanswered))
            outcome.killed_in_a_tool += bool(reports["ran"] and in_a_tool)
            runs.update(reports["ran"])
        outcome.tools_run += runs.total()
        outcome.repeated += runs.total() - len(runs)
        outcome.compactions += len(session.branch.nodes) - 1
    return outcome


def _one_life(db: str, ids: tuple[str, str], way: int, chance: random.Random) -> dict[str, list]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["longthread.store"])
    inbox, witness = context.Pipe(duplex=False)
    worker = context.Process(target=work, args=(db, ids, way, chance.random(), witness))
    reports: dict[str, list] = defaultdict(list)

    def listen() -> None:
        kind, value = inbox.recv()
        reports[kind].append(value)

    # Most lives get as far as a request; the others may end while they resume.
    milestone = "asked" if chance.random() < 0.9 else "began"
    worker.start()
    witness.close()
    with inbox, contextlib.suppress(EOFError):
        while not reports[milestone]:
            listen()
        time.sleep(chance.uniform(0, _LONGEST_LIFE))
        os.kill(reports["began"][0], signal.SIGKILL)
        while True:
            listen()
    worker.join()
    if reports["failed"] or not reports[milestone]:
        raise RuntimeError("the agent failed before it could be killed")
    return reports


def _ids_in(session: ChatSession) -> set[str | None]:
    messages = (entry for entry in session.thread.log.entries if isinstance(entry, Message))
    return {item.id for message in messages for item in (message, *calls_of(message))}
