"""The default strategy: older turns become a digest, written with no model call."""

from longthread.context.digest.strategy import DigestStrategy
from longthread.context.digest.writer import note_tokens

__all__ = ["DigestStrategy", "note_tokens"]
