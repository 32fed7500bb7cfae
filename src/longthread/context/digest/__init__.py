"""The default strategy: older turns become a digest, written with no model call.

`strategy` decides which turns a digest covers. `parts` splits each of them into pieces of text and
says what each is worth. `writer` chooses among the pieces, and puts them together in order.
"""

from longthread.context.digest.strategy import DigestStrategy
from longthread.context.digest.writer import note_tokens

__all__ = ["DigestStrategy", "note_tokens"]
