"""The context engine for programs that are written on LangChain."""

from longthread.errors import needs_extra

with needs_extra("langchain"):
    from longthread.agent.langchain.history import LangChainAdapter
    from longthread.agent.langchain.middleware import LangChainMiddleware

__all__ = ["LangChainAdapter", "LangChainMiddleware"]
