"""Projects and sessions in SQL."""

from longthread.store.project import ChatProject
from longthread.store.session import ChatSession

__all__ = ["ChatProject", "ChatSession"]
