"""Obligations from the runs: the largest tags, counts, sums, peers and files, modelled like any count."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.findings import Site
from scalejudge.analyzer.data.limits import LimitKind, Obligation
from scalejudge.analyzer.data.normal_form import polynomial_text, without_shapes
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.modeling.limits import Limits
from scalejudge.analyzer.verdicts.study import Study

_CLOSE = 0.1  # the largest residual of a formula that may name a limit
_NEIGHBOURS_SLOPE = 8  # a value that rises by more for each rank is no count of neighbours
_OPENS = re.compile(
    r"^(f?open(64)?|freopen|creat|_FortranAioSetFile)$|basic_(filebuf|[io]?fstream)I.*Openmode$"
)


class _Peak(NamedTuple):
    kind: LimitKind
    what: str
    needs_calls: bool = False  # it takes a call for each, so it grows only where the calls do
    is_over_ranks: bool = False  # it adds up what all ranks have, so a rise with p is no matter of neighbours


_PEAKS = {
    "tag": _Peak("mpi-tag", "the tag"),
    "count": _Peak("integer-overflow", "the count"),
    "displacement": _Peak("integer-overflow", "the largest displacement", is_over_ranks=True),
    "sum": _Peak("integer-overflow", "the reduced sum", is_over_ranks=True),
    "peers": _Peak("peers", "the number of a rank's peers", needs_calls=True),
    "requests": _Peak("peers", "the number of a rank's open requests", needs_calls=True),
    "communicators": _Peak("communicators", "the number of live communicators and windows", needs_calls=True),
}
_SHARED_PATH = _Peak("files", "the number of ranks that open one path", is_over_ranks=True)
_OWN_PATHS = _Peak("files", "the number of files that the job opens or creates", is_over_ranks=True)


def measured_obligation(
    study: Study, estimate: Estimate, kind: LimitKind, what: str, callpath: tuple[str, ...], site: Site
) -> Obligation:
    counted = "exactly" if estimate.exact else f"to within {max(estimate.residual, 0.001):.1%}"
    return Obligation(
        kind, callpath, site.file, site.line, what,
        polynomial_text(without_shapes(estimate.terms), study.parameters, 6),
        polynomial_text(estimate.terms, study.parameters, 12),
        source="measured",
        certainty=f"The runs follow that {counted}. They cannot show a guard that acts only on more ranks.",
        doubt=float(estimate.low[1] / estimate.value[1]) if estimate.value[1] > 0 else 0.0,
    )  # fmt: skip


class Peaks:
    def __init__(self, study: Study, proved: list[Obligation], program: Program) -> None:
        self.study, self._program = study, program
        # What the code says of a value stands, also where it says that the value is bounded.
        self._settled = {(each.kind, each.file, each.line, each.what) for each in proved}
        self._position = {region.id: index for index, region in enumerate(study.regions)}

    def obligations(self) -> Iterator[Obligation]:
        counting = self.study.counting
        wanted = [*self._of_calls(), *self._of_files()]
        if counting is None or not wanted:
            return
        values = self.study.at_points(np.array([series for _, _, series in wanted]))
        plain = counting.modeler.fit(values, [Limits(is_collective=True)] * len(wanted))
        shaped = counting.modeler.fit(values, [Limits()] * len(wanted))
        for (peak, region, _), estimate, rival in zip(wanted, plain, shaped, strict=True):
            if estimate is None or rival is None:
                continue
            chosen = estimate if self._may_rise(peak, region, estimate, rival) else rival
            if chosen.residual <= _CLOSE and (chosen is estimate or not rival.rises):
                here = self.study.regions[region]
                site = self._site(peak, region)
                call = self.study.regions[self._as_called(region)]
                path = call.callpath[:-1] if here.kind == "mpi" else here.callpath
                path += (site.function,) * (peak.kind == "files" and site.function != here.name)
                yield measured_obligation(self.study, chosen, peak.kind, peak.what, path, site)

    def _may_rise(self, peak: _Peak, region: int, estimate: Estimate, rival: Estimate) -> bool:
        """On a few ranks, all the others are a rank's neighbours too."""
        if peak.needs_calls:
            calls = self.study.estimate("visits", region)
            return calls is not None and calls.rate >= estimate.rate - 1e-6
        if not estimate.rises or peak.is_over_ranks:
            return True
        if rival.rises or peak.kind != "mpi-tag":
            moved = self.study.estimate("bytes", region)
            return rival.rises and (peak.kind == "mpi-tag" or bool(moved and moved.rises))
        slope = estimate.value[1] / self.study.at[self.study.ranks.name] if self.study.ranks else 0
        return bool(estimate.exact and slope > _NEIGHBOURS_SLOPE)

    def _series(self, name: str, region: str, statistic: str = "most") -> Array:
        spreads = (run.peaks.get(name, {}).get(region) for run in self.study.experiment.runs)
        return np.array([getattr(spread, statistic) if spread else 0.0 for spread in spreads])

    def _regions(self, name: str) -> list[str]:
        return list(
            dict.fromkeys(each for run in self.study.experiment.runs for each in run.peaks.get(name, ()))
        )

    def _of_calls(self) -> Iterator[tuple[_Peak, int, Array]]:
        for name, peak in _PEAKS.items():
            for identifier in self._regions(name):
                region, series = self._position.get(identifier), self._series(name, identifier)
                if region is None or not np.ptp(series[series > 0]):
                    continue
                if name == "peers":  # in the smallest runs, earlier calls have met them all
                    series = np.where(series > 0, series, np.nan)
                sites = self.study.tree.own_sites(self._as_called(region))
                if not (
                    sites and all((peak.kind, s.file, s.line, peak.what) in self._settled for s in sites)
                ):
                    yield peak, region, series

    def _of_files(self) -> Iterator[tuple[_Peak, int, Array]]:
        for opened, path in (("reads", "path_read"), ("writes", "path_written")):
            for identifier in filter(self._position.__contains__, self._regions(opened)):
                ranks, region = self._series(opened, identifier, "total"), self._position[identifier]
                # A rank's largest hash stands for its path, so the sum shows whether all had the same.
                if (self._series(path, identifier, "total") == ranks * self._series(path, identifier)).all():
                    if (ranks > 1).any() or opened == "reads":
                        yield _SHARED_PATH, region, ranks
                        continue
                elif opened == "reads":
                    continue
                yield _OWN_PATHS, region, self._series("files_written", identifier, "total")

    def _as_called(self, region: int) -> int:
        """Its wrapper, if that is named as one. Other callers, however short, may be what forms the value."""
        regions, wrapper = self.study.regions, self.study.tree.outermost_wrapper(region)
        return wrapper if mpi_costs.is_named_after(regions[wrapper].name, regions[region].name) else region

    def _site(self, peak: _Peak, region: int) -> Site:
        here = self.study.regions[region]
        found: Iterator[Site]
        if peak.kind == "files":
            calls = self._program.calls_within(here.name, here.file)
            found = (Site(name, file, line) for callee, name, file, line in calls if _OPENS.search(callee))
        else:
            found = iter(self.study.tree.own_sites(self._as_called(region)))
        return next(found, Site(here.name, here.file or "", here.line or 0))
