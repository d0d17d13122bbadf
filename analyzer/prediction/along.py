"""Models at other points than the target, with intervals that are interpolated from those at the landmarks.

The page's script does the same for a target that the reader moves (`report/web/predict.js`).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import Evaluator
from scalejudge.analyzer.modeling import ExperimentDesign

_TINY = 1e-300


def along(design: ExperimentDesign, models: Sequence[Model], points: Array) -> Array:
    """The value, the low and the high end, each models by points. The last point is the design's target."""
    evaluate, named = (
        Evaluator(design.parameters, points),
        [dict(zip(design.parameters, each, strict=True)) for each in points.tolist()],
    )
    formulas = [
        [model.value(point) for point in named] if model.measured else evaluate(model.terms)
        for model in models
    ]
    values = np.maximum(np.array(formulas, dtype=float).reshape(len(models), len(points)), 0)
    known = np.zeros((len(models), len(design.targets), 3))
    for row, model in enumerate(models):
        known[row] = model.predictions  # a sum of nothing has one for all targets

    beyond, steps = _beyond(design, points), np.diag(_beyond(design, design.targets[2:]))
    distance = np.linalg.norm(beyond, axis=1)
    reached = (
        np.minimum(distance / distance[-1], 1) if distance[-1] else np.arange(len(points)) == len(points) - 1
    )
    # A prediction starts from the run that is nearest to the target, which the formula may miss.
    values *= np.where(values[:, -1:] > 0, known[:, :1, 0] / (values[:, -1:] + _TINY), 1) ** reached
    values[:, -1] = known[:, 0, 0]

    ends = []
    for end, sign in ((1, -1), (2, 1)):
        widths = np.clip(sign * np.log((known[:, :, end] + _TINY) / (known[:, :, 0] + _TINY)), 0, 30)
        at_target, inside = widths[:, :1], widths[:, 1:2]
        rates = np.maximum(widths[:, 2:] - inside, 0) / np.where(steps > 0, steps, 1)
        gain = np.linalg.norm(rates[:, None, :] * beyond, axis=2)
        width = np.maximum(
            inside + gain + reached * (at_target - inside - gain[:, -1:]), np.minimum(inside, at_target)
        )
        ends.append(values * np.exp(sign * np.minimum(width, 30)))
    return np.array([values, *ends])


def _beyond(design: ExperimentDesign, points: Array) -> Array:
    """Points by axes: how far each lies outside the runs, in logarithms."""
    logs = design.logarithms(points)
    outside = np.maximum(np.maximum(logs - design.logs.max(axis=0), design.logs.min(axis=0) - logs), 0)
    beyond: Array = outside[:, [axis.index for axis in design.axes]]
    return beyond
