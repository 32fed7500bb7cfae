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

    What one drops is gone for the next: a digest does not bring it back, now or later.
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
            if not member.takes_note:  # a digest stands for the turns that it replaces
                overflow.dropped.update(set(overflow.turns).difference(kept))
            overflow = replace(overflow, turns=kept)
            if overflow.size(kept) <= overflow.target:
                break
        return overflow.turns
