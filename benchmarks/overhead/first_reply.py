"""A program that imports a client, builds an agent and prints one reply."""

import sys

from benchmarks.clients import open_client
from benchmarks.overhead import workload

if __name__ == "__main__":
    name, url = sys.argv[1:]
    client = open_client(name, url, workload.tools(blocking=True))
    print(client.start().ask(workload.message("hello")), flush=True)
