"""Fits single counts: each distinct one once, with the forms that the program's other counts have too.

Forms. A count is a sum of up to four terms. Beside powers, these are the parts of a decomposition in one to
three dimensions, open or periodic, weakly or strongly scaled: faces, edges, corners, neighbours, ghost
layers, ceilings and levels. Terms that the code names are tried too. From eight series on, the experiment
teaches which forms are usual in it, so a region's model can depend a little on the other regions.

Constraints. A model keeps within a proved bound, and within the cap of a loop. Only a formula that is
exact with two points to spare, or the failure of all that obey, can overrule a proof, and that is
`unexpected-work`. A language model's guess constrains nothing.

Growth with `p`. A power of `p` enters a model only if one of these shows it:

- the code: a tight expectation, or a loop or message over the ranks whose term is larger than the fit's
  error;
- an exact formula, with two points to spare and no exact candidate that levels off;
- a clearly better fit, in which it is a quarter of the count or more. That takes two rank counts of 27 or
  more, where a grid gains no more neighbours, or a loop whose every trip makes a collective call. Where
  ranks reach further, as on a multigrid's coarse levels, a count that depends on a size must also fit to 3%.
  So must one whose mean over ranks has stopped rising, since the busiest of more ranks is busier by chance.

Otherwise the model levels off. If the count still rises in the largest runs, it is refused at the distance
where that would matter.

Intervals. Each candidate is fitted without the largest runs and must predict them. That error, grown
with the distance, and the candidates that fit as well make the 90% interval. A prediction starts from the
nearest measured run, so it can differ from the formula by the fit's error there.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import has_shapes
from scalejudge.analyzer.modeling import sums
from scalejudge.analyzer.modeling.candidates import SURE_SPARE, CandidateModels
from scalejudge.analyzer.modeling.constraints import Constraints, Rulings
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.modeling.fitting import fit
from scalejudge.analyzer.modeling.forms import Forms, rate_of
from scalejudge.analyzer.modeling.learning import LEAST_COST, Trait, learn, pilot_of
from scalejudge.analyzer.modeling.samples import Samples
from scalejudge.analyzer.modeling.scoring import Observations
from scalejudge.analyzer.modeling.sweeps import Sweeps

_BATCH = 48
_KEPT_TERMS = 400  # once their costs are learnt
_ROUNDING = 2e-4
_TELLING = 0.02  # a sum with this residual teaches half as much as an exact one


def _is_whole_formula(model: Model, points: int) -> bool:
    """Exact; or so short and close that only the rounding of small counts can be left."""
    spare = points - len(model.terms)
    if model.exact:
        return spare > SURE_SPARE
    return model.residual < _ROUNDING and spare > 3 * len(model.terms) and min(model.terms.values()) > 0


class CountModeler:
    def __init__(self, forms: Forms, tries_any_power: bool = False, gains_neighbours: bool = False) -> None:
        """Without the code to name unusual exponents, a count may be any exact formula.

        `gains_neighbours` if ranks reach further than the next in a grid, and still meet new ones.
        """
        self._gains_neighbours = gains_neighbours
        self.design, self.forms, self.sweeps = forms.design, forms, Sweeps(forms.design)
        self.rulings, self._tries_any_power = Rulings(self.forms), tries_any_power
        self._learnt: Array | None = None

    def fit(self, values: Array, constraints: Sequence[Constraints]) -> list[Estimate | None]:
        """`values` is series by points, with NaN where unknown. None for one that is never above zero."""
        scales = np.fmax.reduce(values, axis=1, initial=0)
        usable = np.flatnonzero(scales > 0).tolist()
        shapes = np.round(np.nan_to_num(values[usable] / scales[usable, None], nan=-1), 13)
        first: dict[tuple[bytes, Constraints], int] = {}
        originals = [
            first.setdefault((shape.tobytes(), constraints[row]), row)
            for shape, row in zip(shapes, usable, strict=True)
        ]
        fits: list[Estimate | None] = [None] * len(values)
        if distinct := list(first.values()):
            with np.errstate(all="ignore"):
                found = self._fit(values[distinct], [constraints[row] for row in distinct])
            by_row = dict(zip(distinct, found, strict=True))
            for row, original in zip(usable, originals, strict=True):
                fits[row] = by_row[original].scaled(float(scales[row] / scales[original]))
        return fits

    def _fit(self, values: Array, constraints: list[Constraints]) -> list[Estimate]:
        counts, varies = self.sweeps.weighed(values)
        if self._learnt is None:
            self._learnt = self._learnt_costs(counts, varies)
        learnt = self._learnt
        costs = self.forms.costs if learnt is None else learnt
        fits: dict[int, Estimate] = {}
        patterns, pattern_of = np.unique(varies, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            members = np.flatnonzero(pattern_of.reshape(-1) == number)
            terms = np.flatnonzero(~(self.forms.uses & ~pattern).any(axis=1))
            if learnt is not None:
                terms = terms[np.sort(np.argsort(costs[terms], kind="stable")[:_KEPT_TERMS])]
            # What a size changes is data, whose reach ends somewhere. The rest follows the ranks themselves.
            is_data = any(pattern[axis.index] for axis in self.design.axes if not axis.is_ranks)
            for start in range(0, len(members), _BATCH):
                series = members[start : start + _BATCH]
                limited = [constraints[row] for row in series]
                candidates = CandidateModels(
                    self.forms, self.rulings, self.sweeps, counts.take(series), limited, terms, costs
                )
                fits.update(
                    zip(
                        series.tolist(), candidates.estimates(is_data and self._gains_neighbours), strict=True
                    )
                )
        inexact = [row for row, fit in sorted(fits.items()) if not fit.exact or has_shapes(fit.terms)]
        for row, plain in self._in_any_powers(values, inexact if self._tries_any_power else []).items():
            if not fits[row].exact and plain.residual <= fits[row].residual:
                fits[row] = plain
            elif not plain.rises and len(plain.terms) <= len(fits[row].terms):
                # On powers of two, a grid's faces are also a logarithm.
                low, high = np.minimum(plain.low, fits[row].low), np.maximum(plain.high, fits[row].high)
                fits[row] = replace(plain, low=low, high=high, rising=high)
        return [fits[row] for row in range(len(values))]

    def _in_any_powers(self, values: Array, series: list[int]) -> dict[int, Estimate]:
        if not series:
            return {}
        known, ranks = np.isfinite(values[series]), self.design.rank_axis
        samples = Samples(
            np.nan_to_num(values[series]), known * 1.0, np.zeros(len(series)), np.zeros(len(series))
        )
        found = {}
        for row, points, model in zip(series, known, fit(self.design, samples), strict=True):
            if model and not model.regime and _is_whole_formula(model, int(points.sum())):
                value, low, high = np.array([model.far, *model.predictions]).T
                factors = [term[ranks.index] for term, c in model.terms.items() if c > 0] if ranks else []
                rate = max((rate_of(factor.power, factor.log) for factor in factors), default=0.0)
                found[row] = Estimate(model.terms, value, low, high, high, model.residual, model.exact, rate)
        return found

    def _learnt_costs(self, counts: Observations, varies: Mask) -> Array | None:
        """The counts of one program share their decomposition and their exponents (empirical Bayes)."""
        forms, pilot = self.forms, pilot_of(np.flatnonzero(varies.any(axis=1) & (counts.size > 3)))
        if not len(pilot):
            return None
        costs = np.where((forms.uses & ~varies[pilot, None]).any(axis=2), sums.BARRED, forms.costs)
        table, counts = forms.values[:, : self.design.size], counts.take(pilot)
        found = sums.solve(counts, table, costs, sums.search(counts, table, costs))
        kinds = [_numbered(labels) for labels in (forms.layouts, *zip(*forms.terms, strict=True))]
        traits = [
            Trait(
                np.asarray(np.bincount(kind, np.exp(-forms.costs)), float),
                np.where(found.terms >= 0, kind[found.terms], -1),
            )
            for kind in kinds
        ]
        changes = learn(traits, found.score, trust=1 / (1 + (found.residual / _TELLING) ** 2))
        # The first term is the constant, which stays free.
        learnt = forms.costs + sum(
            change[kind] - change[0] for change, kind in zip(changes, kinds, strict=True)
        )
        floored: Array = np.maximum(learnt, LEAST_COST * (forms.costs > 0))
        return floored


def _numbered(labels: Sequence[Hashable]) -> Indices:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def fit_free_counts(design: ExperimentDesign, samples: Samples) -> list[Model | None]:
    """Models of counts of which no code tells, and any of which may grow with p. None without a value."""
    modeler = CountModeler(Forms(design), tries_any_power=True)
    values = np.where(samples.present, samples.mean, np.nan)
    estimates = modeler.fit(values, [Constraints(follows_ranks=True)] * len(values))
    zeros = np.zeros(1 + len(design.targets))
    nothing = Estimate({}, zeros, zeros, zeros, zeros, exact=True)
    return [
        (estimate or nothing).model(design.parameters) if size else None
        for estimate, size in zip(estimates, samples.size, strict=True)
    ]
