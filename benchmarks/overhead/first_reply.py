"""A program that imports a client, builds an agent, and prints one reply and its CPU so far."""

import sys
import time

from benchmarks.clients import open_client
from benchmarks.overhead import workload

if __name__ == "__main__":
    name, url = sys.argv[1:]
    client = open_client(name, url, workload.tools(blocking=True))
    print(client.start().ask(workload.message("hello")), time.process_time(), sep="\n")
