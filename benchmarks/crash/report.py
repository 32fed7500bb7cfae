"""The table of the crash benchmark."""

import os
import tempfile
from dataclasses import asdict

from benchmarks.crash.trial import trial
from benchmarks.harness.report import table

KILLS = 200


def run(rounds: int) -> str:
    """It counts and does not time, so it runs once whatever the rounds."""
    with tempfile.TemporaryDirectory() as folder:
        rows = [_row("SQLite", f"{folder}/crash.db")]
    if url := os.environ.get("LONGTHREAD_TEST_POSTGRES"):
        rows.append(_row("PostgreSQL", url))
    header = [name.replace("_", " ").capitalize() for name in rows[0]]
    return table(header, [[*row.values()] for row in rows])


def _row(name: str, db: str) -> dict[str, object]:
    outcome = trial(db, KILLS)
    if outcome.faults:
        raise RuntimeError(f"a crash did harm on {name}: {outcome}")
    return {"database": name, "kills": KILLS, **asdict(outcome)}
