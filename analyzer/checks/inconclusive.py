"""The runs cannot decide a region's growth. The finding names the runs that would."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from scalejudge.analyzer.checks import io
from scalejudge.analyzer.checks.common.places import named, site_of
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.checks.corrected import WORTH_TELLING
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.prediction import Refusal
from scalejudge.analyzer.data.region_report import RegionPrediction, Runs
from scalejudge.analyzer.data.thresholds import NEIGHBOURS_SETTLE
from scalejudge.analyzer.prediction.analysis import RunAnalysis
from scalejudge.analyzer.prediction.basis import Basis
from scalejudge.analyzer.prediction.coverage import Coverage, SeriesCoverage
from scalejudge.analyzer.prediction.predictions import Predictions
from scalejudge.analyzer.prediction.regions import OwnCost
from scalejudge.analyzer.support.phrases import counted, joined, point, sentence

RULE = CheckRule("inconclusive", "The runs cannot decide; the finding names those that would.")
_ENOUGH_VALUES = _REPETITIONS = 5
_MANY_RANKS = 8 * NEIGHBOURS_SETTLE  # far enough past the neighbours to tell a trend from scatter
_SCATTER = 4.0  # times its value, that the interval of an irregular count may reach


class _Doubt(NamedTuple):
    reason: str
    runs: Runs = ()
    needs_repetitions: bool = False
    is_refusal: bool = False  # it leaves the region without a prediction

    @property
    def message(self) -> str:
        return joined(
            self.reason,
            f"Add runs at {'; '.join(map(point, self.runs))}." if self.runs else None,
            f"Repeat each run {_REPETITIONS} times on an idle machine." if self.needs_repetitions else None,
        )


def check(case: Case) -> Iterator[Finding]:
    """One for each reason. Those that leave the most regions without a prediction come first."""
    predictions = case.predictions
    groups: dict[str, tuple[_Doubt, list[RegionPrediction]]] = {}
    for entry in sorted(predictions.regions, key=lambda entry: not entry.is_undecided):
        for doubt in _doubts(predictions, entry):
            groups.setdefault(doubt.message, (doubt, []))[1].append(entry)
    for doubt, members in sorted(
        groups.values(), key=lambda group: -len(group[1]) if group[1][0].is_undecided else 0
    ):
        first, *others = (site_of(predictions, entry.region) for entry in members)
        evidence = {
            "runs": list(doubt.runs),
            "repetitions": _REPETITIONS if doubt.needs_repetitions else None,
            "refused": doubt.is_refusal,
        }
        yield Finding(
            RULE.name,
            "note",
            f"inconclusive: {named(members[0].region, members[0].site)}",
            doubt.message,
            first,
            members[0].region.callpath,
            related=tuple(site for site in dict.fromkeys(others) if site.file and site != first),
            regions=tuple(entry.region.id for entry in members),
            evidence=evidence,
            gates=(RULE.name,),
        )


def _doubts(predictions: Predictions, entry: RegionPrediction) -> Iterator[_Doubt]:
    if growth := predictions.io.get(entry.region.id):
        yield from map(_Doubt, io.doubts(entry, growth))
    elif analysis := predictions.analysis:
        region = analysis.data.index_of[entry.region.id]
        if region in analysis.chains.unsure:
            reason = "Ranks are serialised here, and the runs do not show whether the chain of them grows."
            yield _Doubt(reason, analysis.coverage.runs_past_neighbours())
        if analysis.data.polls[region] and any(run.emulated for run in analysis.data.experiment.runs):
            return  # its time is waiting, which no further run on this machine would show
        cost = predictions.own_costs[region]
        if cost.entry.needed_runs and isinstance(cost.entry.outcome, Refusal):
            yield _Doubt(sentence(cost.entry.outcome.reason), cost.entry.needed_runs, is_refusal=True)
        elif doubt := _of_values(analysis, region, cost) or _of_fits(analysis, region, cost):
            yield doubt


def _of_values(analysis: RunAnalysis, region: int, cost: OwnCost) -> _Doubt | None:
    """The code can vouch for two values, and an exact count for three; noisy values need four."""
    is_counted = bool(analysis.data.counted(region))
    needed = 3 if is_counted or cost.time.agrees or cost.basis is Basis.NEARBY_WORK else 4
    return _gap(analysis.coverage, cost.reach, 2 if cost.work.agrees else needed, is_counted)


def _gap(coverage: Coverage, reach: SeriesCoverage, needed: int, for_counts: bool) -> _Doubt | None:
    axes = coverage.design.axes
    if not axes:
        return _Doubt("One point shows no growth.", coverage.further_runs())
    for name in reach.unseen:
        reason = f"No run shows what {name} does on its own."
        if any(axis.name == name for axis in axes):
            reason = f"It has usable measurements at one value of {name} only."
        return _Doubt(reason, coverage.runs_varying(name, for_counts))
    for axis in axes:
        if (count := reach.values[axis.name]) < needed:
            reason = f"{counted(count, 'value')} of {axis.name} cannot tell one growth from another."
            return _Doubt(reason, coverage.further_runs(axis, max(_ENOUGH_VALUES - count, 1), for_counts))
    return None


def _of_fits(analysis: RunAnalysis, region: int, cost: OwnCost) -> _Doubt | None:
    data, coverage, time = analysis.data, analysis.coverage, cost.time
    if cost.work.caveat:
        return _Doubt(cost.work.caveat, coverage.further_runs(data.ranks, for_counts=True))
    if time.caveat and (time.suspicious or len(cost.entry.views) < 2):
        return _Doubt(time.caveat, needs_repetitions=True)
    if cost.basis is Basis.DISTURBED:
        reason = "Its time was measured only in oversubscribed runs, and no count stands in for it."
        return _Doubt(f"{reason} It needs a core for each rank.", (data.named(data.design.largest),))
    if not time.slowdown and _outgrows_work(analysis, region, cost):
        return _Doubt("Its time may outgrow its work, by too little to be an alarm.", needs_repetitions=True)
    counts = [data.model(name, region) for name in data.counted(region)]
    models = [] if cost.work.agrees else [cost.entry.models.get(data.predicted)]
    models = [*(model for model in counts if model and not _only_scatters(analysis, model)), *models]
    if misfit := next((model.misfit for model in models if model and model.misfit), None):
        return _Doubt(f"No model fits: {misfit}.", coverage.further_runs(), needs_repetitions=not counts)
    return None


def _only_scatters(analysis: RunAnalysis, count: Model) -> bool:
    """No further run makes an irregular count regular.

    Its interval holds the scatter and the held-out error.
    """
    ranks, target = analysis.data.ranks, count.predictions[0]
    has_many_ranks = ranks is not None and ranks.values[-1] >= _MANY_RANKS
    return has_many_ranks and target.high <= _SCATTER * target.value


def _outgrows_work(analysis: RunAnalysis, region: int, cost: OwnCost) -> bool:
    """Whether a time that was fitted with a growing cost is far above what the work alone would take."""
    guided = analysis.times.fits.guided[region] if analysis.times else None
    if cost.basis is not Basis.GROWING_COST or not guided or not cost.entry.prediction:
        return False
    return cost.entry.prediction.value > 2 * WORTH_TELLING * guided.steady.predictions[0].value
