"""The tables of the server benchmark."""

from benchmarks.harness.mock import mock_provider
from benchmarks.server import proxy, rest


def run(rounds: int) -> str:
    with mock_provider() as mock:
        tables = proxy.cpu(mock, rounds), proxy.streams(mock), proxy.stalls(mock)
    return "\n\n".join([rest.throughput(rounds), *tables])
