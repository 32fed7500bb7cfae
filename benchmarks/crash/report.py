"""The table of the crash benchmark."""

import tempfile
from dataclasses import asdict

from benchmarks.crash.trial import trial
from benchmarks.harness.report import table

KILLS = 200


def run(rounds: int) -> str:
    """It counts and does not time, so it runs once whatever the rounds."""
    with tempfile.TemporaryDirectory() as folder:
        outcome = trial(f"{folder}/crash.db", KILLS)
    if outcome.faults:
        raise RuntimeError(f"a crash did harm: {outcome}")
    counts = {"kills": KILLS, **asdict(outcome)}
    return table([name.replace("_", " ").capitalize() for name in counts], [[*counts.values()]])
