"""Search over one user's memories, by words and vectors."""

from longthread.memory.search.searcher import Embeddings, Hit, Searcher

__all__ = ["Embeddings", "Hit", "Searcher"]
