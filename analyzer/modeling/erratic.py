"""Counts whose busiest rank the data picks at random.

Their maxima scatter too much to show an exponent. The mean over ranks shows it, and the imbalance, a
function of the number of ranks, multiplies that.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.modeling.design import Design
from scalejudge.analyzer.modeling.fitting import fit
from scalejudge.analyzer.modeling.samples import summarise

_ERRATIC, _MISFIT = 0.03, 0.1  # relative residuals


def steadied(
    design: Design, maximum: Array, mean: Array | None, models: list[Model | None]
) -> list[Model | None]:
    """`models` of the maxima, with the erratic ones replaced where the mean explains them nearly as well."""
    erratic = [series for series, model in enumerate(models) if model and model.residual > _ERRATIC]
    if mean is None or design.ranks is None or not erratic:
        return models
    means = fit(design, summarise(design, mean), counts=True)  # all of them, to learn the usual exponents
    level = design.levels[design.ranks][design.point_of_run]
    same_ranks = (level[:, None] == level).astype(float)
    ratios = maximum[erratic] / mean[erratic]
    known = np.isfinite(ratios)
    typical = np.where(known, np.where(known, ratios, 0) @ same_ranks / (known @ same_ranks), np.nan)
    models = list(models)
    for series, imbalance in zip(erratic, fit(design, summarise(design, typical)), strict=True):
        direct, shape = models[series], means[series]
        model = imbalance.times(shape) if imbalance and shape else None
        if not (direct and model and shape and shape.residual < direct.residual):
            continue
        errors = np.log(design.evaluate(model.terms)[design.point_of_run] / maximum[series])
        residual = float(np.sqrt(np.mean(errors[np.isfinite(errors)] ** 2)))
        if residual < 2 * direct.residual:
            misfit = f"the busiest rank's count scatters by {residual:.0%}" if residual > _MISFIT else None
            models[series] = replace(model, residual=residual, exact=False, misfit=misfit, ignored_point=None)
    return models
