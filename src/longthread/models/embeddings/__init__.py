"""Texts as vectors, from an OpenAI-compatible endpoint or a local model."""

from longthread.errors import needs_extra

with needs_extra("memory"):
    from longthread.models.embeddings.vector import Vector

__all__ = ["Vector"]
