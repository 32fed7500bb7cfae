"""The tables of the storage benchmark."""

import tempfile
from statistics import median

from benchmarks.harness.mock import Mock, mock_provider
from benchmarks.harness.process import isolated
from benchmarks.harness.report import table, verdict
from benchmarks.overhead.cases import PLAIN
from benchmarks.overhead.workload import history
from benchmarks.storage import long
from benchmarks.storage.subjects import Longthread, OpenAIAgents, Subject
from longthread import ChatSession

LENGTHS = (1_000, 10_000, 100_000)
_COMPARED_AT, _COMPARED_TURNS = 600, 5
_LONG_TURNS = 400  # enough for several compactions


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
                    times.append(subject.call(Subject.turn, str(number), past, _COMPARED_TURNS))
                sent.add(tuple(request.fingerprint for request in heard))
            if len(sent) != 1:
                raise RuntimeError("the two did not send the same messages")
    mine, theirs = (median(times) * 1e3 for times in samples.values())
    ratio = theirs / mine
    row = f"Stored turn at {_COMPARED_AT} messages, ms", mine, theirs, f"{ratio:.1f}x"
    header = "", "Longthread", "openai-agents", "Ratio", "Target"
    return table(header, [(*row, verdict(8, met=ratio >= 8))])


def _by_length(mock: Mock, folder: str, rounds: int) -> str:
    columns = []
    with isolated(ChatSession.incognito) as maker:
        for length in LENGTHS:
            db = f"{folder}/{length}.db"
            maker.call(long.grow, length)
            size = maker.call(long.save, db)
            with isolated(long.Resumer, db) as resumer:
                measures = long.Resumer.bare, long.Resumer.resume
                pairs = [[resumer.call(m) * 1e3 for m in measures] for _ in range(rounds)]
            bare, resume = map(median, zip(*pairs, strict=True))
            with isolated(Longthread, mock.url, db) as subject, mock.playing(PLAIN):
                turn = subject.call(Subject.turn, long.NAME, (), _LONG_TURNS) * 1e3
            columns.append((turn, size, bare, resume, resume / bare))
    turns, sizes, bares, resumes, ratios = zip(*columns, strict=True)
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
