"""Several strategies, one after the other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from longthread.context.digest import DigestStrategy
from longthread.context.overflow import Overflow, Strategy
from longthread.context.strategies.base import BuiltInStrategy, as_strategy
from longthread.context.strategies.custom import CompressionStrategy
from longthread.context.turn import Turn


@dataclass(frozen=True)
class HybridStrategy(BuiltInStrategy):
    """Applies strategies in order, until the conversation is small enough.

    Each gets what the one before it left. A digest does not bring back what another member has
    dropped or edited, in this compaction or a later one.
    """

    strategies: Sequence[CompressionStrategy | DigestStrategy]

    def __post_init__(self) -> None:
        members = self._members
        object.__setattr__(self, "keep_system", all(m.pins.system for m in members))
        object.__setattr__(self, "keep_first_user", all(m.pins.first_user for m in members))
        object.__setattr__(self, "takes_note", any(m.takes_note for m in members))

    @cached_property
    def _members(self) -> list[Strategy]:
        return list(map(as_strategy, self.strategies))

    def select(self, overflow: Overflow) -> list[Turn]:
        for member in self._members:
            kept = overflow.with_required(member.select(overflow))
            if member.takes_note:  # It writes a digest, which covers the turns that it replaces.
                overflow = replace(overflow, turns=kept)
            else:
                overflow = overflow.dropping_all_but(kept)
            if overflow.size(kept) <= overflow.target:
                break
        return overflow.turns
