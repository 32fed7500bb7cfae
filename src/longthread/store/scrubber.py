"""Empties SQLite's write-ahead log, which holds text that was deleted or overwritten.

That cannot be done while anyone reads, and SQLite's own way of waiting shuts out every writer. So
each attempt gives up at once. A file beside the database marks the job as unfinished, and any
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

_FOREGROUND_SECONDS = 0.5  # This is long enough to outlast our own transactions.
_QUICK_RETRY_SECONDS = 0.005  # Retries are quick while the caller waits.
_SLOW_RETRY_SECONDS = 0.1  # Retries in the background may go on for hours.
_log = logging.getLogger("longthread")


class Scrubber:
    """`truncate` makes one attempt, and says whether it succeeded."""

    def __init__(self, database: Path, truncate: Callable[[], bool]) -> None:
        self._database, self._truncate = database, truncate
        self._marker = Path(f"{database}-scrub")
        self._retrying = forks.Lock()

    def scrub(self) -> None:
        """Empty the log now or, failing that, in the background once the readers have finished."""
        deadline = time.monotonic() + _FOREGROUND_SECONDS
        while not self._truncate():
            if time.monotonic() > deadline:
                _log.warning("deleted text stays in %s until its reader is done", self._database)
                self._marker.touch(0o600)
                self.resume()
                return
            time.sleep(_QUICK_RETRY_SECONDS)

    def resume(self) -> None:
        """Continue a scrub that this process, or another, could not finish."""
        if self._is_pending() and self._retrying.acquire(blocking=False):
            threading.Thread(target=self._retry, name="longthread-scrub", daemon=True).start()

    def _retry(self) -> None:
        try:
            while self._is_pending():
                time.sleep(_SLOW_RETRY_SECONDS)
        finally:
            self._retrying.release()

    def _is_pending(self) -> bool:
        """Make an attempt if the marker exists, and return whether another is worth making."""
        if os.access(self._marker, os.F_OK):
            with contextlib.suppress(StorageError, OSError):  # The next use tries again.
                if not self._truncate():
                    return True
                self._marker.unlink(missing_ok=True)
        return False
