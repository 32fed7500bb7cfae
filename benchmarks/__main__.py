"""Runs the benchmarks, and prints their results as Markdown."""

import argparse
import importlib
import os

from benchmarks.harness.report import machine

# Each is a package whose `report.run(rounds)` returns Markdown.
BENCHMARKS = (
    "overhead",
    "long_run",
    "apis",
    "storage",
    "crash",
    "graphs",
    "growth",
    "footprint",
    "recall",
    "faithful",
    "memory",
    "server",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="samples behind each median")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    # Nothing leaves the machine. agno's variable overrides its `telemetry=False`.
    os.environ.update(AGNO_TELEMETRY="false", no_proxy="127.0.0.1")
    print(machine(), flush=True)
    for name in [arguments.name] if arguments.name else BENCHMARKS:
        results = importlib.import_module(f"benchmarks.{name}.report").run(arguments.rounds)
        print(f"\n## {name}\n\n{results}", flush=True)


if __name__ == "__main__":
    main()
