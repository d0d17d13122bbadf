"""Orders of growth read off measured counts. Where the counts fit no one order clearly, there is no label."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from scipy.optimize import nnls

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment, LoopCounts
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.judge import orders

_SIZE_POWERS = ("0", "1", "2", "3", "1/2", "3/2", "4", "6")
_RANK_POWERS = ("0", "-1", "1", "-2", "2", "-1/2", "1/2")
_MIN_RUNS, _MAX_VARIED = 6, 3
_MAX_ERROR = 0.06  # relative, as a root mean square
_NOISE_FLOOR = 0.012
_MARGIN = 1.3  # by which the best order must beat the next
_STEADY = 1.25  # a noisy count that varies by less is constant


class Labeller:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._points = [run.point for run in experiment.runs]
        self.varied = [name for name in experiment.parameters if len({at[name] for at in self._points}) > 1]
        candidates = _candidates(self.varied) if len(self.varied) <= _MAX_VARIED else []
        self._names = [orders.coarse(text) for text, _ in candidates]
        self._oddness = np.array([oddness for _, oddness in candidates])
        self._columns = np.array([self._values(text) for text, _ in candidates])
        self._loops: dict[int, dict[int, LoopCounts]] = {}
        for loop in experiment.loops:
            self._loops.setdefault(loop.region, {})[loop.number] = loop

    @property
    def can_label(self) -> bool:
        """A parameter that was not varied would be left out of every label."""
        values = (len({at[name] for at in self._points}) for name in self._experiment.parameters)
        return bool(self._names) and len(self._points) >= _MIN_RUNS and min(values) >= 3

    def _values(self, text: str) -> Array:
        return np.array([formula.evaluate(text, point) for point in self._points])

    def order(self, counts: Array) -> str | None:
        """Fits a constant plus one term."""
        if not (np.isfinite(counts).all() and (counts > 0).all()):
            return None
        spread = counts.max() / counts.min()
        if spread < 1.0001:
            return "1"
        one, terms = 1 / counts, np.nan_to_num(self._columns) / counts
        apart = terms - np.outer(terms @ one, one) / (one @ one)
        rest = 1 - one * one.sum() / (one @ one)
        with np.errstate(all="ignore"):
            slopes = apart @ rest / (apart * apart).sum(axis=1)
            errors = np.sqrt(((rest - slopes[:, None] * apart) ** 2).mean(axis=1))
        errors[~(slopes > 0)] = np.inf
        scores = np.hypot(errors, _NOISE_FLOOR) * 1.35**self._oddness
        best = int(np.argmin(scores))
        if spread < _STEADY and errors[best] > 0.1 * np.sqrt((rest**2).mean()):
            return "1"
        rival = min(
            score for score, name in zip(scores, self._names, strict=True) if name != self._names[best]
        )
        is_clear = errors[best] < min(_MAX_ERROR, 0.3 * np.sqrt((rest**2).mean()))
        return self._names[best] if is_clear and rival > _MARGIN * scores[best] else None

    def _per_visit(self, metric: str, region: int) -> Array:
        metrics = self._experiment.metrics
        with np.errstate(all="ignore"):
            return np.asarray(metrics[metric].maximum[region] / metrics["visits"].maximum[region])

    def bytes_per_call(self, region: int) -> str | None:
        return self.order(self._per_visit("bytes", region))

    def trips(self, region: int, number: int) -> str | None:
        """Each time the loop is entered, on average."""
        loop = self._loops.get(region, {}).get(number)
        with np.errstate(all="ignore"):
            return self.order(loop.trips / loop.entries) if loop else None

    def cost(self, region: int) -> str | None:
        """Of the blocks in one visit. The loops suggest terms that a fit to the total misses."""
        blocks = self._per_visit("blocks", region)
        totals = [self._trips_per_visit(region, number) for number in self._loops.get(region, ())]
        found = [text for text in totals if text]
        if found and len(found) == len(totals) and self._explains(found, blocks):
            return orders.coarse(" + ".join(found))
        return self.order(blocks)

    def _trips_per_visit(self, region: int, number: int) -> str | None:
        loops, visits = self._loops[region], self._experiment.metrics["visits"].maximum[region]
        loop = loops[number]
        parent = None if loop.parent is None else loops.get(loop.parent)
        with np.errstate(all="ignore"):
            direct = self.order(loop.trips / visits)
            if direct or not parent or self.order(loop.entries / parent.trips) != "1":
                return direct
        own, outer = self.trips(region, number), self._trips_per_visit(region, parent.number)
        return own and outer and orders.coarse(f"({own})*({outer})")

    def _explains(self, texts: Sequence[str], blocks: Array) -> bool:
        terms = sorted({str(term) for text in texts for term in orders.growth(text).upper} | {"1"})
        # As in the candidates, a logarithm may be of a rank's share.
        shared = [
            term.replace(")", f"/{RANKS})") for term in terms if term.count(")") == term.count("log2(") > 0
        ]
        columns = (
            np.nan_to_num(np.array([self._values(term) for term in (*terms, *shared)])).T / blocks[:, None]
        )
        if not np.isfinite(columns).all():
            return False
        return bool(nnls(columns, np.ones(len(blocks)))[1] / np.sqrt(len(blocks)) < 2 * _MAX_ERROR)


def _candidates(names: Sequence[str]) -> list[tuple[str, float]]:
    """Terms, each with how unusual it is."""
    sizes = [name for name in names if name != RANKS]
    logs = ["", *(f"log2({name})" for name in names)]
    if RANKS in names:
        logs += [f"log2({n}**{k}{by}{RANKS})" for n in sizes for k in (1, 2, 3) for by in "/*"]
    found = []
    choices = (_RANK_POWERS if name == RANKS else _SIZE_POWERS for name in names)
    for *powers, log in itertools.product(*choices, logs):
        exponents = dict(zip(names, map(Fraction, powers), strict=True))
        factors = [f"{name}**({power})" for name, power in exponents.items() if power]
        falls = exponents.get(RANKS, 0) < 0 and not any(exponents[name] for name in sizes)
        if (factors or log) and not falls:
            oddness = len(factors) / 2 + bool(log) + any(e.denominator > 1 for e in exponents.values()) / 2
            found.append(("*".join(filter(None, [*factors, log])), oddness))
    return found
