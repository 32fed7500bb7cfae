"""The server process: reads its settings from stdin, prints its address, serves until stdin ends.

It runs as a script, so that it does not pay for importing Longthread.
"""

import json
import os
import signal
import sys

import xllamacpp


def start(path: str, template: str, window: int, key: str) -> xllamacpp.Server:
    params = xllamacpp.CommonParams()
    params.model.path = path
    params.chat_template = template
    params.n_ctx = window
    params.n_parallel = 1  # Requests take turns, so each has the whole window.
    if (os.cpu_count() or 1) <= 2:  # Threads spin while they wait, so they crawl on a busy core.
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    params.ctx_shift = False  # An overflow is an error, never a silent cut.
    params.cache_ram_mib = 1024  # For prompts of other conversations; the default is 8 GB.
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.ui = False
    params.verbosity = 1  # Errors only.
    return xllamacpp.Server(params)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to the whole console.
    server = start(**json.loads(sys.stdin.readline()))
    try:
        print(server.listening_address, flush=True)
        sys.stdin.read()  # The pipe closes when the parent ends, even if it is killed.
    finally:
        os._exit(0)  # An orderly exit would wait for replies that nobody will read.


if __name__ == "__main__":
    main()
