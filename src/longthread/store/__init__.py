"""Projects and sessions in SQL."""

from longthread.store.sessions import ChatProject, ChatSession

__all__ = ["ChatProject", "ChatSession"]
