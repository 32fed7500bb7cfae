"""The log, its branches, and the operators over them."""

from longthread.thread.thread import Thread

__all__ = ["Thread"]
