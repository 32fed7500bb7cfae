"""Splits a conversation into episodes, at the long pauses between its messages."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from longthread.errors import ConfigError
from longthread.validation import NonNegativeFloat, PositiveInt, checked


@checked()
@dataclass(frozen=True, kw_only=True)
class TimeSplitter:
    """Ends an episode at a silence that is long for the pace of its messages.

    It keeps no state, so every process finds the same episodes in the same times.

    Attributes:
        time_window: How many of the latest gaps set the pace.
        segment_factor: A silence must exceed this many times their mean,
        std_multiplier: plus this many times their standard deviation.
        segment_min: Seconds of silence that never end an episode.
        segment_max: Seconds of silence beyond which one always ends.
    """

    time_window: PositiveInt = 5
    segment_factor: NonNegativeFloat = 3.0
    std_multiplier: NonNegativeFloat = 1.0
    segment_min: NonNegativeFloat = 300
    segment_max: NonNegativeFloat = 3_600

    def __post_init__(self) -> None:
        if self.segment_min > self.segment_max:
            raise ConfigError("segment_min must not be above segment_max")

    def patience(self, times: Sequence[float]) -> float:
        """The seconds of silence after which an episode with messages at these times is over."""
        gaps = [later - earlier for earlier, later in pairwise(times[-self.time_window - 1 :])]
        if not gaps:
            return self.segment_max
        usual = self.segment_factor * statistics.fmean(gaps)
        usual += self.std_multiplier * statistics.pstdev(gaps)
        return min(max(usual, self.segment_min), self.segment_max)

    def split(self, times: Sequence[float]) -> list[list[float]]:
        """Times in seconds, oldest first, grouped into episodes."""
        episodes: list[list[float]] = []
        for time in times:
            if not episodes or time - episodes[-1][-1] > self.patience(episodes[-1]):
                episodes.append([])
            episodes[-1].append(time)
        return episodes
