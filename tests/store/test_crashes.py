"""A few rounds of the crash benchmark."""

from benchmarks.crash.trial import trial


def test_a_forked_and_killed_agent_loses_nothing_repeats_nothing_and_resumes_validly(db):
    outcome = trial(db, kills=10, seed=1)
    assert outcome.faults == 0, outcome
    assert outcome.after_a_fork
    assert outcome.requests
    assert outcome.acknowledged
