"""LangChain: its models, tools and messages in our agent, and our engine in its agent."""

from longthread.errors import needs_extra

with needs_extra("langchain"):
    import langchain_core  # noqa: F401
