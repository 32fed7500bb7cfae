"""Search over one user's memories, by words and vectors."""

from longthread.errors import needs_extra

with needs_extra("memory"):
    from longthread.memory.search.searcher import Embeddings, Hit, Searcher

__all__ = ["Embeddings", "Hit", "Searcher"]
