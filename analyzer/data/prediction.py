"""A prediction."""

from __future__ import annotations

from typing import NamedTuple


class Prediction(NamedTuple):
    """A value that is never negative, with a 90% interval."""

    value: float
    low: float
    high: float

    def scaled(self, factor: float, low: float | None = None, high: float | None = None) -> Prediction:
        return Prediction(
            self.value * factor,
            self.low * (factor if low is None else low),
            self.high * (factor if high is None else high),
        )
