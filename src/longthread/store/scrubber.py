"""Empties SQLite's write-ahead log, which holds text that was deleted or overwritten.

That cannot be done while anyone reads, and SQLite's own way of waiting shuts out every writer. So
each attempt gives up at once. A file beside the database says that one is still owed, and any
process that uses the database goes on trying.
"""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from longthread import forks
from longthread.errors import StorageError

_PATIENCE_SECONDS = 0.5  # long enough to outlast our own transactions
_QUICK_RETRY_SECONDS = 0.005  # while the caller waits
_SLOW_RETRY_SECONDS = 0.1  # in the background, perhaps for hours
_log = logging.getLogger("longthread")


class Scrubber:
    """`truncate` makes one attempt, and says whether it succeeded."""

    def __init__(self, database: Path, truncate: Callable[[], bool]) -> None:
        self._database, self._truncate = database, truncate
        self._owed = Path(f"{database}-scrub")
        self._retrying = forks.Lock()

    def scrub(self) -> None:
        """Now, or else as soon as the readers have finished."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._truncate():
            if time.monotonic() > deadline:
                _log.warning("deleted text stays in %s until its reader is done", self._database)
                self._owed.touch(0o600)
                self.resume()
                return
            time.sleep(_QUICK_RETRY_SECONDS)

    def resume(self) -> None:
        """Take up what this process, or another, could not finish."""
        if self._is_pending() and self._retrying.acquire(blocking=False):
            threading.Thread(target=self._retry, name="longthread-scrub", daemon=True).start()

    def _retry(self) -> None:
        try:
            while self._is_pending():
                time.sleep(_SLOW_RETRY_SECONDS)
        finally:
            self._retrying.release()

    def _is_pending(self) -> bool:
        """Make an attempt if one is owed, and say whether another is worth making."""
        if os.access(self._owed, os.F_OK):
            with contextlib.suppress(StorageError, OSError):  # the next use tries again
                if not self._truncate():
                    return True
                self._owed.unlink(missing_ok=True)
        return False
