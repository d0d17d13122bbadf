"""A rank's peak of allocated bytes, from the call paths that make it up."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.findings import Holder, Site, Total
from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.data.prediction import Prediction, Refusal
from scalejudge.analyzer.data.thresholds import WIDEST_COUNT
from scalejudge.analyzer.modeling.estimates import Estimate, total
from scalejudge.analyzer.modeling.limits import Limits
from scalejudge.analyzer.modeling.lines import Lines
from scalejudge.analyzer.verdicts.measured_range import MeasuredRange
from scalejudge.analyzer.verdicts.peaks import measured_obligation
from scalejudge.analyzer.verdicts.study import Study

_UNSEEN = (
    2.0  # times the change in allocated bytes, by which resident sizes may change before they matter more
)
_MPIS_OWN = 64 << 20
_LISTED = 10
_TARGET = 1


class Allocations:
    def __init__(self, study: Study, measured: MeasuredRange) -> None:
        self.study, self._measured, runs = study, measured, study.experiment.runs
        self._tables: dict[str, Array] = {}
        known = {region for run in runs for region in run.peaks.get("allocated", ())}
        self._regions = [index for index, region in enumerate(study.regions) if region.id in known]
        held = (run.ranks.peak_allocated if run.ranks else None for run in runs)
        self._peaks = study.at_points(np.array([[np.nan if each is None else each.max() for each in held]]))[
            0
        ]

    @property
    def are_known(self) -> bool:
        """Not where static arrays or a library without counters hold most of the data."""
        if not self._regions or not np.isfinite(self._peaks).all():
            return False
        runs = self.study.experiment.runs
        resident = max(float(run.ranks.peak_memory.max()) for run in runs if run.ranks)
        return bool(resident < _MPIS_OWN + _UNSEEN * self._peaks.max())

    def _table(self, name: str) -> Array:
        """Allocating regions by points."""
        if name not in self._tables:
            self._tables[name] = self._read(name)
        return self._tables[name]

    def _read(self, name: str) -> Array:
        runs, ids = self.study.experiment.runs, [self.study.regions[region].id for region in self._regions]
        rows = [
            [found.most if (found := run.peaks.get(name, {}).get(each)) else 0.0 for run in runs]
            for each in ids
        ]
        return self.study.at_points(np.array(rows))

    @cached_property
    def _last(self) -> int:
        return self.study.last_point(np.ones(self.study.design.size, dtype=bool))

    def _over_ranks(self, region: int) -> list[Site]:
        here = self.study.regions[region]
        place = here.name.partition("<")[0], here.file
        return [
            Site(here.name, each.file, each.line)
            for each in self.study.over_ranks
            if each.kind == "allocation" and (each.function.partition("<")[0], each.file) == place
        ]

    @cached_property
    def _own(self) -> list[tuple[int, Estimate]]:
        """The most that each region holds at any time."""
        assert self.study.counting is not None
        limits = [Limits(follows_ranks=bool(self._over_ranks(region))) for region in self._regions]
        fitted = self.study.counting.modeler.fit(self._table("allocated"), limits)
        return [(row, estimate) for row, estimate in enumerate(fitted) if estimate]

    @cached_property
    def _parts(self) -> list[tuple[int, Estimate]]:
        """Those that the largest run holds together; or one that outgrows them all, if only for a time."""
        own, at_peak = (self._table(name)[:, self._last] for name in ("allocated", "held_at_peak"))
        # The regions' largest shares may lie on different ranks.
        overlap = min(self._peaks[self._last] / max(at_peak.sum(), 1), 1.0)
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
    def _peak(self) -> Estimate:
        return total(self.study.design, [each for _, each in self._parts])

    def _site(self, row: int, rises: bool) -> Site:
        here = self.study.regions[self._regions[row]]
        line = int(self._table("allocation_line")[row, self._last])
        # What grows with p may not yet be the largest allocation, unless it has clearly grown.
        has_grown = line and Lines(self.study.design).step(self._table("allocated")[row : row + 1], 0)[0] > 2
        growing = self._over_ranks(self._regions[row]) if rises and not has_grown else []
        own = Site(here.name, here.file or "", line or here.line or 0)
        return own if own in growing or not growing else growing[0]

    def total(self) -> Total | Refusal:
        study, peak = self.study, self._peak
        if unseen := self._measured.reach(np.isfinite(self._peaks)).unseen:
            return Refusal(f"no run shows what {unseen[0]} does to it")
        value = float(peak.value[_TARGET])
        row, open_ = max(self._own, key=lambda pair: pair[1].rising[_TARGET])
        if open_.rising[_TARGET] > WIDEST_COUNT * max(value, _MPIS_OWN / WIDEST_COUNT):
            site = self._site(row, True)
            return Refusal(
                f"what {site.file}:{site.line} allocates still rises in the largest runs, and may go on"
            )
        high = np.maximum(peak.high, np.max([each.high for _, each in self._own], axis=0))
        model = replace(peak, rising=np.maximum(peak.rising, high)).model(study.parameters)
        holders = tuple(
            Holder(
                study.regions[self._regions[row]].callpath,
                self._site(row, each.rises),
                each.model(study.parameters).expr,
                Prediction(*(float(end[_TARGET]) for end in (each.value, each.low, each.rising))),
            )
            for row, each in self._parts[:_LISTED]
        )
        return Total(model, model.predictions[0], "the program's own allocations", holders=holders)

    def obligation(self) -> Obligation:
        row, largest = self._parts[0]
        callpath, site = self.study.regions[self._regions[row]].callpath, self._site(row, largest.rises)
        return measured_obligation(self.study, self._peak, "memory", "what a rank holds", callpath, site)
