"""A rank's peak memory, as far as resident sizes show it.

In small runs they are mostly MPI's own, and pages that nothing has touched are missing from them.

Where resident memory is over twice that plus 64 MiB, static arrays or a library hold the data, and resident
sizes are modelled instead. In small runs those are mostly MPI's own. So they are refused along a parameter
that changed them by less than 1.5 times, and where an allocation grows with `p` but they do not.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.prediction import Refusal
from scalejudge.analyzer.data.region_report import Total
from scalejudge.analyzer.data.thresholds import WIDEST_COUNT
from scalejudge.analyzer.modeling import fit, summarise
from scalejudge.analyzer.modeling.sweeps import Sweeps
from scalejudge.analyzer.prediction.coverage import Coverage
from scalejudge.analyzer.prediction.measurements import Measurements

_SHOWS = 1.5  # the factor by which a size must change over the runs, for the program's own data to show
_MPIS_OWN = 64 << 20  # bytes that the MPI library may add to a rank as the ranks grow
_MPI_GROWTH = 4.0  # and the factor, at most
_NEAR = np.log(1.5)  # a target this far beyond the runs is as good as measured


def peak_memory(data: Measurements, coverage: Coverage) -> Total | Refusal | None:
    design, ranks = data.design, data.ranks
    peaks = np.array([run.ranks.peak_memory.max() if run.ranks else 0.0 for run in data.experiment.runs])
    samples = summarise(design, np.where(peaks > 0, peaks, np.nan)[None])
    (model,) = fit(design, samples)
    if model is None:
        return None
    if unseen := coverage.reach(samples.present[0]).unseen:
        return Refusal(f"no run shows what {unseen[0]} does to it")
    basis, sizes = "the runs' peak resident memory", np.where(samples.present, samples.mean, np.nan)
    beyond = [axis for axis in design.axes if coverage.distances[axis.index] > _NEAR]
    if model.exact:
        return Total(model, model.predictions[0], basis)
    # It is judged for this target alone.
    reach = {axis.name: max(axis.values[-1], data.at[axis.name]) for axis in design.axes}
    if not beyond:
        return Total(model, model.predictions[0], basis, reach=reach)
    sweeps = Sweeps(design)
    shown = np.zeros((1, design.dimensions), dtype=bool)
    for axis in design.axes:
        along = sweeps.along(sizes, axis.index)[0]
        change = np.nan_to_num(along[:, -1] / along[:, 0], nan=1)
        rises = (change > _SHOWS) & (along[:, -1] - along[:, 0] > _MPIS_OWN * axis.is_ranks)
        shown[0, axis.index] = (rises | (change < 1 / _SHOWS)).any()
        if axis in beyond and not axis.is_ranks and not shown[0, axis.index]:
            return Refusal(f"the resident sizes are mostly MPI's own, and do not show what {axis.name} adds")
    if ranks and not shown[0, ranks.index]:
        samples = samples.keeping(design.points[None, :, ranks.index] == ranks.values[-1])
    (model,) = fit(design, samples, allowed=shown)
    if model is None:
        return None
    prediction = model.predictions[0]
    if ranks in beyond and ranks is not None:
        grows = any(term[ranks.index].power > 0 for term in model.terms)
        allocation = next((each for each in data.over_ranks if each.kind == "allocation"), None)
        if allocation and not grows:
            place = f"{allocation.file}:{allocation.line}"
            return Refusal(f"the allocation at {place} grows with p, and the resident sizes do not show it")
        if not shown[0, ranks.index]:
            known = float(np.nanmax(sizes))
            top = prediction.value + min(_MPI_GROWTH * known, _MPI_GROWTH * _MPIS_OWN)
            prediction = prediction._replace(low=min(prediction.low, prediction.value / _SHOWS), high=top)
            if beyond != [ranks]:
                prediction = prediction._replace(high=top + model.predictions[0].high - prediction.value)
            model = replace(model, predictions=(prediction, *model.predictions[1:]))
    if prediction.high > WIDEST_COUNT * prediction.value:
        return Refusal("the resident sizes are too uneven to follow that far")
    return Total(model, prediction, basis, reach=reach)
