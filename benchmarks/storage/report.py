"""The tables of the storage benchmark."""

import tempfile
from contextlib import ExitStack
from statistics import mean, median

from benchmarks.harness.mock import Mock, mock_provider
from benchmarks.harness.process import isolated
from benchmarks.harness.report import table, verdict
from benchmarks.overhead.cases import PLAIN
from benchmarks.overhead.workload import history
from benchmarks.storage import long
from benchmarks.storage.subjects import Longthread, OpenAIAgents, Subject
from longthread import ChatSession

LENGTHS = (1_000, 10_000, 100_000)
_COMPARED_AT, _COMPARED_TURNS = 600, 15
_SPELLS, _SPELL = 50, 20  # turns: enough for several compactions


def run(rounds: int) -> str:
    with tempfile.TemporaryDirectory() as folder, mock_provider() as mock:
        return f"{_beside_the_peer(mock, folder, rounds)}\n\n{_by_length(mock, folder, rounds)}"


def _beside_the_peer(mock: Mock, folder: str, rounds: int) -> str:
    past = history(_COMPARED_AT - _COMPARED_TURNS - 1, "stored")
    with (
        isolated(Longthread, mock.url, f"{folder}/ours.db", 144_000) as ours,  # all is sent
        isolated(OpenAIAgents, mock.url, f"{folder}/peer.db") as peer,
    ):
        samples = {ours: [], peer: []}
        for number in range(rounds):
            sent = set()
            for subject, times in samples.items():
                with mock.playing(PLAIN) as heard:
                    subject.call(Subject.open, str(number), past)
                    times.append(subject.call(Subject.turn, number, _COMPARED_TURNS))
                sent.add(tuple(request.fingerprint for request in heard))
            if len(sent) != 1:
                raise RuntimeError("the two did not send the same messages")
    mine, theirs = (median(times) * 1e3 for times in samples.values())
    ratio = theirs / mine
    row = f"Stored turn at {_COMPARED_AT} messages, ms", mine, theirs, f"{ratio:.1f}x"
    header = "", "Longthread", "openai-agents", "Ratio", "Target"
    return table(header, [(*row, verdict(8, met=ratio >= 8))])


def _by_length(mock: Mock, folder: str, rounds: int) -> str:
    files, sizes = [f"{folder}/{length}.db" for length in LENGTHS], []
    with isolated(ChatSession.incognito) as maker:
        for length, db in zip(LENGTHS, files, strict=True):
            maker.call(long.grow, length)
            sizes.append(maker.call(long.save, db))
    bares, resumes = zip(*(_resuming(db, rounds) for db in files), strict=True)
    ratios = [resume / bare for bare, resume in zip(bares, resumes, strict=True)]
    turns = _turns(mock, files)
    return table(
        ("Messages", *(f"{length:,}" for length in LENGTHS), "Target"),
        [
            ("Stored turn, ms", *turns, verdict(1.25, met=turns[-1] <= 1.25 * turns[-2])),
            ("File / text", *sizes, verdict(2, met=max(sizes) <= 2)),
            ("Bare read and decode, ms", *bares, ""),
            ("Resume, up to the first request, ms", *resumes, ""),
            ("Resume / bare", *ratios, verdict(2, met=ratios[-1] <= 2)),
        ],
    )


def _resuming(db: str, rounds: int) -> list[float]:
    with isolated(long.Resumer, db) as resumer:
        measures = long.Resumer.bare, long.Resumer.resume
        pairs = [[resumer.call(measure) * 1e3 for measure in measures] for _ in range(rounds)]
    return [median(times) for times in zip(*pairs, strict=True)]


def _turns(mock: Mock, files: list[str]) -> list[float]:
    """Means, so that compactions count; in short spells, so that a busy one falls on all alike."""
    with ExitStack() as stack, mock.playing(PLAIN):
        subjects = [stack.enter_context(isolated(Longthread, mock.url, db)) for db in files]
        for subject in subjects:
            subject.call(Subject.open, long.NAME)
        spells = [[s.call(Subject.turn, n, _SPELL) for s in subjects] for n in range(_SPELLS)]
    return [mean(times) * 1e3 for times in zip(*spells, strict=True)]
