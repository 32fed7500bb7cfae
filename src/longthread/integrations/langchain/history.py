"""A `ContextManager` as a LangChain chat history."""

from __future__ import annotations

from collections.abc import Sequence

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage

from longthread.compression.manager import ContextManager
from longthread.integrations.langchain.messages import decode, encode


class LangChainAdapter(BaseChatMessageHistory):
    """Stores every message in `manager`, and reads back as much as fits its budget."""

    def __init__(self, manager: ContextManager) -> None:
        self.manager = manager

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        return list(map(encode, self.manager.get_view()))

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self.manager.add_messages(list(map(decode, messages)))

    def clear(self) -> None:
        self.manager.clear()
