"""A rank's peak of allocated bytes, from the call paths that make it up."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.prediction import Prediction, Refusal
from scalejudge.analyzer.data.region_report import Holder, Total
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.data.shapes import shape_values
from scalejudge.analyzer.data.thresholds import WIDEST_COUNT
from scalejudge.analyzer.modeling.constraints import Constraints
from scalejudge.analyzer.modeling.estimates import Estimate, total
from scalejudge.analyzer.modeling.sweeps import Sweeps
from scalejudge.analyzer.prediction.coverage import Coverage
from scalejudge.analyzer.prediction.measurements import Measurements

_UNSEEN = (
    2.0  # times the change in allocated bytes, by which resident sizes may change before they matter more
)
_MPIS_OWN = 64 << 20
_CAPPED = 10  # times less than its growth in the runs would give
_LISTED = 10
_TARGET = 1


class Allocations:
    def __init__(self, data: Measurements, coverage: Coverage) -> None:
        self.data, self._coverage, runs = data, coverage, data.experiment.runs
        self._tables: dict[str, Array] = {}
        known = {region for run in runs for region in run.peaks.get("allocated", ())}
        self._regions = [index for index, region in enumerate(data.regions) if region.id in known]
        held = (run.ranks.peak_allocated if run.ranks else None for run in runs)
        self._peaks = data.at_points(np.array([[np.nan if each is None else each.max() for each in held]]))[0]

    @property
    def are_known(self) -> bool:
        """Not where static arrays or a library without counters hold most of the data."""
        if not self._regions or not np.isfinite(self._peaks).all():
            return False
        runs = self.data.experiment.runs
        resident = max(float(run.ranks.peak_memory.max()) for run in runs if run.ranks)
        return bool(resident < _MPIS_OWN + _UNSEEN * self._peaks.max())

    def _table(self, name: str) -> Array:
        """Allocating regions by points."""
        if name not in self._tables:
            self._tables[name] = self._read(name)
        return self._tables[name]

    def _read(self, name: str) -> Array:
        runs, ids = self.data.experiment.runs, [self.data.regions[region].id for region in self._regions]
        rows = [
            [found.most if (found := run.peaks.get(name, {}).get(each)) else 0.0 for run in runs]
            for each in ids
        ]
        return self.data.at_points(np.array(rows))

    def _over_ranks(self, region: int) -> list[Site]:
        here = self.data.regions[region]
        place = here.name.partition("<")[0], here.file
        return [
            Site(here.name, each.file, each.line)
            for each in self.data.over_ranks
            if each.kind == "allocation" and (each.function.partition("<")[0], each.file) == place
        ]

    @cached_property
    def _own(self) -> list[tuple[int, Estimate]]:
        """The most that each region holds at any time."""
        assert self.data.counts is not None
        constraints = [Constraints(follows_ranks=bool(self._over_ranks(region))) for region in self._regions]
        fitted = self.data.counts.modeler.fit(self._table("allocated"), constraints)
        return [(row, estimate) for row, estimate in enumerate(fitted) if estimate]

    @cached_property
    def _parts(self) -> list[tuple[int, Estimate]]:
        """Those that the largest run holds together; or one that outgrows them all, if only for a time."""
        own, at_peak = (self._table(name)[:, self.data.last] for name in ("allocated", "held_at_peak"))
        # The regions' largest shares may lie on different ranks.
        overlap = min(self._peaks[self.data.last] / max(at_peak.sum(), 1), 1.0)
        together = [
            (row, each.scaled(float(at_peak[row] / own[row] * (1 if each.rises else overlap))))
            for row, each in self._own
            if at_peak[row] > 0
        ]
        alone = max(self._own, key=lambda pair: pair[1].value[_TARGET])
        is_larger = alone[1].value[_TARGET] > (1 + 1e-6) * sum(each.value[_TARGET] for _, each in together)
        return (
            [alone]
            if is_larger or not together
            else sorted(together, key=lambda pair: -pair[1].value[_TARGET])
        )

    @cached_property
    def peak(self) -> Estimate:
        return total(self.data.design, [each for _, each in self._parts])

    def _site(self, row: int, rises: bool) -> Site:
        here = self.data.regions[self._regions[row]]
        line = int(self._table("allocation_line")[row, self.data.last])
        # What grows with p may not yet be the largest allocation, unless it has clearly grown.
        has_grown = line and Sweeps(self.data.design).step(self._table("allocated")[row : row + 1], 0)[0] > 2
        growing = self._over_ranks(self._regions[row]) if rises and not has_grown else []
        own = Site(here.name, here.file or "", line or here.line or 0)
        return own if own in growing or not growing else growing[0]

    @cached_property
    def capped(self) -> Site | None:
        """An allocation that rises with p in the runs, but that the code caps on some larger number."""
        data = self.data
        if data.ranks is None:
            return None
        name, most = data.ranks.name, data.ranks.values[-1]
        ranks = np.array([most / 2, most, max(data.at[name], most)])
        columns = {each: np.full(3, value) for each, value in data.at.items()} | {name: ranks}
        for site in (self._site(row, True) for row, estimate in self._parts if estimate.rises):
            for each in data.obligations:
                if each.kind == "memory" and each.form and (each.file, each.line) == site[1:]:
                    half, last, target = shape_values(each.form, columns) * np.ones(3)
                    if 0 < half < last and _CAPPED * target < last * (ranks[2] / most) ** np.log2(
                        last / half
                    ):
                        return site
        return None

    def total(self) -> Total | Refusal:
        data, peak = self.data, self.peak
        if unseen := self._coverage.reach(np.isfinite(self._peaks)).unseen:
            return Refusal(f"no run shows what {unseen[0]} does to it")
        if self.capped:
            return Refusal(f"the code caps what {self.capped} allocates, on more ranks than were run")
        value = float(peak.value[_TARGET])
        row, open_ = max(self._own, key=lambda pair: pair[1].rising[_TARGET])
        if open_.rising[_TARGET] > WIDEST_COUNT * max(value, _MPIS_OWN / WIDEST_COUNT):
            site = self._site(row, True)
            return Refusal(
                f"what {site.file}:{site.line} allocates still rises in the largest runs, and may go on"
            )
        high = np.maximum(peak.high, np.max([each.high for _, each in self._own], axis=0))
        model = replace(peak, rising=np.maximum(peak.rising, high)).model(data.parameters)
        holders = tuple(
            Holder(
                data.regions[self._regions[row]].callpath,
                self._site(row, each.rises),
                each.model(data.parameters).expr,
                Prediction(*(float(end[_TARGET]) for end in (each.value, each.low, each.rising))),
            )
            for row, each in self._parts[:_LISTED]
        )
        return Total(model, model.predictions[0], "the program's own allocations", holders=holders)

    @property
    def largest(self) -> tuple[tuple[str, ...], Site]:
        """The call path and the line that hold the most of the peak."""
        row, largest = self._parts[0]
        return self.data.regions[self._regions[row]].callpath, self._site(row, largest.rises)
