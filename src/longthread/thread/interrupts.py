"""Keeps Ctrl-C from landing between a write to the database and the note that it was made."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable


def hold() -> Callable[[], None] | None:
    """Hold back one Ctrl-C until the result is called. None where it would not be raised."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return None
    pressed = False

    def press(*_: object) -> None:
        nonlocal pressed
        if pressed:  # the user insists
            release()
        pressed = True

    def release() -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, press)
    return release
