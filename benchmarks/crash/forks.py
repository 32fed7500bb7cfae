"""Ways to fork with a database open. Each returns in the process that is to carry on."""

import atexit
import os
import signal
import threading
from collections.abc import Callable
from typing import NoReturn

# Stores one message in a session of its own, and reports it.
Write = Callable[[], None]


def _exit_cleanly() -> NoReturn:
    """As an interpreter ends, which closes its connections."""
    atexit._run_exitfuncs()
    os._exit(0)


def _stay(write: Write) -> None:
    pass


def _outlive_the_parent(write: Write) -> None:
    """As a preloaded server's worker may. The parent ends once the child is connected."""
    ready, tell = os.pipe()
    if os.fork():
        os.read(ready, 1)
        _exit_cleanly()
    write()
    os.write(tell, b".")


def _become_a_daemon(write: Write) -> None:
    if os.fork():
        os._exit(0)
    os.setsid()
    write()
    _outlive_the_parent(write)


def _outlive_a_child(write: Write) -> None:
    if child := os.fork():
        os.waitpid(child, 0)
        return
    write()
    _exit_cleanly()


def _leave_a_writing_thread(write: Write) -> None:
    """The fork finds another thread storing messages, and the parent is killed at the same work."""
    writing = threading.Event()

    def keep_writing() -> None:
        while True:
            write()
            writing.set()

    threading.Thread(target=keep_writing, daemon=True).start()
    writing.wait()
    if os.fork():
        os.kill(os.getpid(), signal.SIGKILL)
    write()


NO_FORK = _stay
WAYS = (NO_FORK, _outlive_the_parent, _become_a_daemon, _outlive_a_child, _leave_a_writing_thread)
