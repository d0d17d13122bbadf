"""A prediction is a number with an interval, or a refusal with a reason. A refusal never counts as zero.

Both kinds of `Outcome` can be `scaled`, so code that only passes one on need not ask which it has.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

_Item = TypeVar("_Item")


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


@dataclass(frozen=True)
class Refusal:
    """The runs and the code support no number."""

    reason: str  # completes "there is no prediction, since ..."

    def scaled(self, factor: float, low: float | None = None, high: float | None = None) -> Refusal:
        return self


Outcome = Prediction | Refusal


@dataclass(frozen=True)
class Sum:
    """Of some outcomes: what those with a number add up to, and the refusals beside it."""

    known: Prediction | None  # None if every one was refused
    left_out: tuple[Refusal, ...]

    @property
    def whole(self) -> Outcome:
        """The sum of all of them, which a single refusal spoils."""
        return self.left_out[0] if self.left_out or self.known is None else self.known


def finite(prediction: Prediction) -> Outcome:
    if math.isfinite(prediction.value):
        return prediction
    return Refusal("its model has no finite value at the target")


def add_up(outcomes: Iterable[Outcome]) -> Sum:
    """The ends of the intervals add up too, as if the errors went together."""
    outcomes = list(outcomes)
    known = [outcome for outcome in outcomes if isinstance(outcome, Prediction)]
    refusals = tuple(outcome for outcome in outcomes if isinstance(outcome, Refusal))
    if refusals and not known:
        return Sum(None, refusals)
    return Sum(Prediction(*(sum((each[end] for each in known), 0.0) for end in range(3))), refusals)


def shares(outcomes: Sequence[Outcome]) -> list[float | None]:
    """Each one's part of all that have a number. A refusal has none, and nor has a part of nothing."""
    known = add_up(outcomes).known
    return [
        outcome.value / known.value if isinstance(outcome, Prediction) and known and known.value > 0 else None
        for outcome in outcomes
    ]


def ranked(items: Iterable[_Item], outcome_of: Callable[[_Item], Outcome]) -> list[_Item]:
    """The largest first. Those that are refused have no rank, and follow in the order that they came in."""

    def place(item: _Item) -> tuple[bool, float]:
        outcome = outcome_of(item)
        return (True, 0.0) if isinstance(outcome, Refusal) else (False, -outcome.value)

    return sorted(items, key=place)
