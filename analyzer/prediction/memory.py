"""A rank's peak memory, as far as resident sizes show it.

They are modelled where static arrays or a library hold the data, so that `allocations` cannot tell. In small
runs they are mostly MPI's own, and pages that nothing has touched are missing from them. So they are refused
along a parameter that changed them by less than 1.5 times, and where an allocation grows with `p` but they do
not.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.prediction import Prediction, Refusal
from scalejudge.analyzer.data.region_report import Total
from scalejudge.analyzer.data.thresholds import WIDEST_COUNT
from scalejudge.analyzer.modeling import Axis, ExperimentDesign, Samples, fit, summarise
from scalejudge.analyzer.modeling.sweeps import Sweeps
from scalejudge.analyzer.prediction.coverage import Coverage
from scalejudge.analyzer.prediction.measurements import Measurements

_SHOWS = 1.5  # the factor by which a size must change over the runs, for the program's own data to show
_MPIS_OWN = 64 << 20  # bytes that the MPI library may add to a rank as the ranks grow
_MPI_GROWTH = 4.0  # and the factor, at most
_NEAR = np.log(1.5)  # a target this far beyond the runs is as good as measured


def peak_memory(data: Measurements, coverage: Coverage) -> Total | Refusal | None:
    design = data.design
    peaks = np.array([run.ranks.peak_memory.max() if run.ranks else 0.0 for run in data.experiment.runs])
    samples = summarise(design, np.where(peaks > 0, peaks, np.nan)[None])
    (model,) = fit(design, samples)
    if model is None:
        return None
    if unseen := coverage.reach(samples.present[0]).unseen:
        return Refusal(f"no run shows what {unseen[0]} does to it")
    basis = "the runs' peak resident memory"
    beyond = [axis for axis in design.axes if coverage.distances[axis.index] > _NEAR]
    if model.exact:
        return Total(model, model.predictions[0], basis)
    # It is judged for this target alone.
    reach = {axis.name: max(axis.values[-1], data.at[axis.name]) for axis in design.axes}
    if not beyond:
        return Total(model, model.predictions[0], basis, reach=reach)
    extrapolated = _extrapolated(data, samples, beyond)
    if isinstance(extrapolated, Model):
        return Total(extrapolated, extrapolated.predictions[0], basis, reach=reach)
    return extrapolated


def _shown(design: ExperimentDesign, sizes: Array) -> Mask:
    """By parameter: whether it changes the resident size by more than MPI's own memory would."""
    sweeps, shown = Sweeps(design), np.zeros(design.dimensions, dtype=bool)
    for axis in design.axes:
        along = sweeps.along(sizes, axis.index)[0]
        change = np.nan_to_num(along[:, -1] / along[:, 0], nan=1)
        rises = (change > _SHOWS) & (along[:, -1] - along[:, 0] > _MPIS_OWN * axis.is_ranks)
        shown[axis.index] = (rises | (change < 1 / _SHOWS)).any()
    return shown


def _extrapolated(data: Measurements, samples: Samples, beyond: list[Axis]) -> Model | Refusal | None:
    """`beyond` holds the axes along which the target lies outside the runs."""
    design, ranks = data.design, data.ranks
    sizes = np.where(samples.present, samples.mean, np.nan)
    shown = _shown(design, sizes)
    if hidden := [axis.name for axis in beyond if not axis.is_ranks and not shown[axis.index]]:
        return Refusal(f"the resident sizes are mostly MPI's own, and do not show what {hidden[0]} adds")
    if ranks and not shown[ranks.index]:
        samples = samples.keeping(design.points[None, :, ranks.index] == ranks.values[-1])
    (model,) = fit(design, samples, allowed=shown[None])
    if model is None:
        return None
    if ranks is not None and ranks in beyond:
        grows = any(term[ranks.index].power > 0 for term in model.terms)
        allocation = next((each for each in data.over_ranks if each.kind == "allocation"), None)
        if allocation and not grows:
            place = f"{allocation.file}:{allocation.line}"
            return Refusal(f"the allocation at {place} grows with p, and the resident sizes do not show it")
        if not shown[ranks.index]:
            model = _with_mpis_growth(model, float(np.nanmax(sizes)), has_other_error=len(beyond) > 1)
    if model.predictions[0].high > WIDEST_COUNT * model.predictions[0].value:
        return Refusal("the resident sizes are too uneven to follow that far")
    return model


def _with_mpis_growth(model: Model, largest: float, has_other_error: bool) -> Model:
    """Widens the interval at the target by what the MPI library may add on more ranks."""
    value, low, high = model.predictions[0]
    top = (high if has_other_error else value) + _MPI_GROWTH * min(largest, _MPIS_OWN)
    return replace(
        model, predictions=(Prediction(value, min(low, value / _SHOWS), top), *model.predictions[1:])
    )
