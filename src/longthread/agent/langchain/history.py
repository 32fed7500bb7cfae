"""A `ContextManager` as a LangChain chat history."""

from __future__ import annotations

from collections.abc import Sequence

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage

from longthread.context.manager.manager import ContextManager
from longthread.messages import langchain


class LangChainAdapter(BaseChatMessageHistory):
    """Stores every message in `manager`, and reads back as much as fits its budget."""

    def __init__(self, manager: ContextManager) -> None:
        self.manager = manager

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        return list(map(langchain.encode, self.manager.get_view()))

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self.manager.add_messages(list(map(langchain.decode, messages)))

    def clear(self) -> None:
        self.manager.clear()
