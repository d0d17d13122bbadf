"""Puts each region's views together into its findings and verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.critical_path import TRACED
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.findings import VERDICTS, Finding, RegionReport, dearest_first
from scalejudge.analyzer.data.metrics import COUNTS
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.places import place
from scalejudge.analyzer.data.prediction import Refusal, add_up, finite
from scalejudge.analyzer.data.program import link
from scalejudge.analyzer.data.regions import Expectation
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.thresholds import WIDEST_TIME
from scalejudge.analyzer.verdicts import cautions, memory, totals
from scalejudge.analyzer.verdicts.advice import advice
from scalejudge.analyzer.verdicts.allocations import Allocations
from scalejudge.analyzer.verdicts.basis import Basis, Guide
from scalejudge.analyzer.verdicts.bottlenecks import Bottlenecks, TimeView
from scalejudge.analyzer.verdicts.chains import Chain, Chains
from scalejudge.analyzer.verdicts.critical_path import PathCosts
from scalejudge.analyzer.verdicts.growth import Causes
from scalejudge.analyzer.verdicts.limits import Allowances, Limits
from scalejudge.analyzer.verdicts.measured_range import MeasuredRange, Reach, best_rank_count
from scalejudge.analyzer.verdicts.peaks import Peaks
from scalejudge.analyzer.verdicts.refusals import Judged, Refusals
from scalejudge.analyzer.verdicts.study import Study
from scalejudge.analyzer.verdicts.timing import Timing
from scalejudge.analyzer.verdicts.waiting import Waiting
from scalejudge.analyzer.verdicts.work import WorkCheck, WorkView

_CORRECTION = 1.5  # factor between two models, far out, at which the difference is worth telling


Vetter = Callable[[Experiment], Iterable[str]]  # gives warnings about odd runs


def assess(
    experiment: Experiment,
    expectation: Expectation | None = None,
    at: str | None = None,
    vetter: Vetter | None = None,
    network: Network | None = None,
    allowances: Allowances | None = None,
) -> Report:
    """Models, predictions and verdicts for every region. `at` is text such as `p=4096,n=1000*p`.

    `vetter` is asked only where the runs' times are evidence.
    """
    return Assessment(experiment, expectation, at, network or Network()).report(
        vetter, allowances or Allowances()
    )


class Assessment:
    def __init__(
        self, experiment: Experiment, expectation: Expectation | None, at: str | None, network: Network
    ) -> None:
        self.expectation = expectation
        self._bases: dict[str, Basis | None] = {}  # of the models of time, by region id
        with np.errstate(all="ignore"):
            self.study = study = Study(experiment, expectation, at)
            self.measured, self.work = MeasuredRange(study), WorkCheck(study)
            self.causes, self.refusals = Causes(study), Refusals(study, self.measured)
            self.timing = Timing(study, network) if "time" in study.metrics else None
            self.bottlenecks = Bottlenecks(study, self.timing) if self.timing else None
            self.chains = Chains(study)
            has_path = self.chains.is_usable and not self.measured.reach(self.chains.is_known).unseen
            self.path = PathCosts(study, self.chains, self.timing) if has_path and self.timing else None
            waited = self.chains.last_path.waits["blocks"] if self.chains.is_usable else None
            self.imbalances = Waiting(study, waited).from_counts()
            self.path_findings = {chain.region: self.chains.finding(chain) for chain in self.chains.found}
            self.path_findings |= {} if self.imbalances else self.chains.uneven_phases()

    def report(self, vetter: Vetter | None, allowances: Allowances) -> Report:
        study, timing, expectation = self.study, self.timing, self.expectation
        counts_only = timing is not None and timing.counts_only
        with np.errstate(all="ignore"):
            entries = [self._entry(region) for region in range(len(study.regions))]
            whole_run = totals.whole_run(study, self.measured, entries, timing, self.path) if timing else None
            if counts_only:  # after the whole run, which holds the culprit's time already
                self._add_waiting(entries)
            self._add_chains(entries)
            totals.assign_shares(study, entries)
            allocations = Allocations(study, self.measured)
            peak_memory = (
                allocations.total() if allocations.are_known else memory.peak_memory(study, self.measured)
            )
            program = link(study.experiment.summaries) if study.experiment.summaries else None
            obligations = [*(expectation.obligations if expectation else ())]
            if program and not self.measured.reach(np.ones(study.design.size, dtype=bool)).unseen:
                obligations += Peaks(study, obligations, program).obligations()
                obligations += [allocations.obligation()] if allocations.are_known else []
        # A caller that imported data names but never measured is no region of the report.
        ranked = dearest_first(entry for entry in entries if entry.models)
        samples = timing.samples if timing else study.samples[study.predicted]
        warnings = [
            *study.experiment.warnings,
            *(expectation.warnings if expectation else ()),
            *cautions.about_design(study, counts_only),
            *cautions.about_clock(study),
            *(
                vetter(study.experiment)
                if vetter and not counts_only and cautions.can_be_vetted(study)
                else ()
            ),
            *(() if counts_only else cautions.about_outliers(study, samples, entries)),
            *cautions.about_models(study, ranked, self._bases),
        ]
        columns = study.design.points.T
        report = Report(
            study.parameters,
            ranked,
            study.at,
            list(dict.fromkeys(warnings)),
            list(expectation.holes) if expectation else [],
            len(study.experiment.runs),
            {
                name: np.unique(column).tolist()
                for name, column in zip(study.parameters, columns, strict=True)
            },
            study.predicted,
            whole_run,
            None if isinstance(peak_memory, Refusal) else peak_memory,
            study.at_formulas,
            study.experiment,
            program,
            expectation.over_ranks if expectation else [],
            study.counting.measured(expectation.quantities) if expectation and study.counting else [],
            peak_memory.reason if isinstance(peak_memory, Refusal) else None,
            timing.network if timing and Basis.NETWORK in self._bases.values() else None,
            [(run.point, run.path) for run in study.experiment.runs if run.path],
        )
        report.failed_runs = study.experiment.failed_runs
        report.set_limits(
            Limits(study.at, study.at_formulas, allowances).judge(obligations, program), study.at
        )
        return report

    def _in_chain(self, region: int) -> tuple[Chain, float] | None:
        """The chain that a call makes or waits for, and the part of the chains' time that it spends."""
        own = next((chain for chain in self.chains.found if chain.region == region), None)
        return (own, own.share) if own else self.chains.waits_for(region)

    def _add_chains(self, entries: list[RegionReport]) -> None:
        for region, entry in enumerate(entries if self.chains.found else ()):
            if not (found := self._in_chain(region)):
                continue
            chain, part = found
            entry.waits_for = entries[chain.region].region if chain.region != region else None
            if self.path is None or "time" not in entry.models:
                entry.outcome = Refusal("the runs do not show how long its chain is at the target")
                continue
            parts = [(part, self.path.chain), *[(1.0, entry.models["time"])] * bool(entry.prediction)]
            entry.models["time"] = model = weighted_sum(self.study.parameters, parts)
            entry.outcome, entry.best_p = finite(model.predictions[0]), None
            entry.basis = f"the critical path, on {self.path.timing.network.name}"
            if entry.waits_for:
                entry.basis = f"waiting for the chain at {place(entry.waits_for) or entry.waits_for.name}"

    def _add_waiting(self, entries: list[RegionReport]) -> None:
        """Counts give only a call's transfer. It also waits while the culprit's busiest rank is ahead."""
        by_id = {entry.region.id: entry for entry in entries}
        for region, finding in self.imbalances.items():
            waiter, culprit = (
                entries[region],
                by_id[finding.culprit.id] if finding.culprit else entries[region],
            )
            if waiter is culprit:
                continue
            lead = 1 - 1 / finding.evidence["imbalance"]
            waiter.outcome = add_up([waiter.outcome, culprit.outcome.scaled(lead, lead, 1.0)]).whole
            if waiter.refusal:
                continue
            parts = [(1.0, waiter.models["time"]), (lead, culprit.models["time"])]
            waiter.models["time"] = weighted_sum(self.study.parameters, parts)
            self._bases[waiter.region.id] = None
            waiter.basis, waiter.best_p = f"the lead of the busiest rank in {culprit.region.name}", None

    def _entry(self, region: int) -> RegionReport:
        study = self.study
        entry = RegionReport(study.regions[region], study.guessed[region] or study.expected[region])
        # Fitted here too, a chain's time would be an alarm at every call that waits for it.
        is_timed = not (self.chains.found and entry.region.kind == "mpi")
        time = self.bottlenecks.views[region] if self.bottlenecks and is_timed else TimeView()
        if self.chains.is_usable and entry.region.kind == "mpi":
            entry.waited = {m: self.chains.last_path.wait(m, entry.region.id).waited for m in TRACED}
        work = self.work.compare(region)
        counted = study.counted(region)
        self._bases[entry.region.id] = basis = self._add_models(entry, region, time)
        model = entry.models.get(study.predicted)
        reach = self._reach(region, counted, basis)
        judged = self._judged(region, entry, reach, basis)
        entry.outcome, entry.reach = judged.outcome, self.refusals.reach(region)
        entry.best_p = best_rank_count(model, study.at) if model and entry.prediction else None
        entry.views = self._views(region, counted, time, work)
        entry.borne_out = work.borne_out
        entry.hazard_reason, entry.causes = self.causes.of(region, self.work.denied(region, work))
        if entry.region.kind == "mpi" and (site := self.causes.site_of_call(region, entry.causes)):
            entry.region, entry.site = replace(entry.region, file=site.file, line=site.line), site
        entry.unvaried = tuple(name for name, count in reach.values.items() if count < 2)
        is_artefact = self.timing is not None and self.timing.is_simulators_own(region)
        bottleneck = None if is_artefact else time.bottleneck
        if region in self.imbalances and not (bottleneck and bottleneck.culprit):
            bottleneck = self.imbalances[region]
        bottleneck = self.path_findings.get(region, bottleneck)
        findings = [bottleneck, *work.findings, self._correction(region, entry, time)]
        if region in self.chains.unsure:
            reason = "Ranks take turns here, and the runs do not show whether ever more of them do."
            findings.append(self.measured.inconclusive(reason, self.measured.runs_past_neighbours()))
        findings.append(
            self._refusal(judged) if judged.runs else self._doubt(region, entry, reach, time, work)
        )
        entry.findings = sorted(filter(None, findings), key=lambda finding: VERDICTS.index(finding.verdict))
        if entry.findings:
            entry.verdict = entry.findings[0].verdict
        else:
            entry.verdict = (
                "confirmed" if len(entry.views) > 1 and not entry.region.foreign_calls else "unchecked"
            )
        entry.advice = advice(entry)
        return entry

    def _judged(self, region: int, entry: RegionReport, reach: Reach, basis: Basis | None) -> Judged:
        """Fills in the counts' predictions, and gives that of the report's metric, which may rest on them."""
        study, timing, refusals = self.study, self.timing, self.refusals
        counts = {name: refusals.count(name, region) for name in COUNTS if name in entry.models}
        entry.predicted = {name: judged.outcome for name, judged in counts.items()}
        if (model := entry.models.get(study.predicted)) is None:
            return Judged(Refusal(f"no run measured its {study.predicted}"))
        if study.predicted in counts:
            return counts[study.predicted]
        if study.polls[region] and timing and timing.counts_only:
            return Judged(Refusal("it polls, so its time is that of waiting, which these runs do not show"))
        is_timed_only = timing and timing.counts_only and not timing.priors[region] and model.terms
        if (
            is_timed_only
            and entry.region.kind != "library"
            and study.ranks
            and self.measured.distances[study.ranks.index]
        ):
            return Judged(
                Refusal("no count stands in for its time, and too few runs had a core for each rank")
            )
        if timing and not study.polls[region] and not (basis and basis.rests_on_time_alone):
            guides = [counts[name] for name in study.counted(region) or ["visits"] if name in counts]
            if (carrier := timing.carrier(region)) not in (None, region) and carrier is not None:
                guides.append(refusals.count("bytes", carrier))
            # Where only a parameter was not varied, the expectation of the time may still tell.
            for guide in guides if not reach.unseen else ():
                if isinstance(guide.outcome, Refusal) and guide.runs:
                    return guide
        # Noise alone leaves rivals far above a formula that fits the times well. The interval says that.
        is_noise = (basis is None or basis.rests_on_time_alone) and not model.misfit
        return refusals.judge(
            model,
            reach,
            study.expected[region],
            WIDEST_TIME ** (3 if is_noise else 1),
            is_count=bool(study.counted(region)),
        )

    def _refusal(self, judged: Judged) -> Finding:
        assert isinstance(judged.outcome, Refusal)
        reason = f"{judged.outcome.reason[0].upper()}{judged.outcome.reason[1:]}."
        finding = self.measured.inconclusive(reason, judged.runs)
        return replace(finding, evidence=finding.evidence | {"refused": True})

    def _outgrows_work(self, region: int, entry: RegionReport) -> bool:
        """Whether a time that was fitted with a growing cost is far above what the work alone would take."""
        guided = self.timing.guided[region] if self.timing else None
        if self._bases[entry.region.id] is not Basis.GROWING_COST or not guided or not entry.prediction:
            return False
        return entry.prediction.value > 2 * _CORRECTION * guided.steady.predictions[0].value

    def _add_models(self, entry: RegionReport, region: int, time: TimeView) -> Basis | None:
        study, basis = self.study, None
        entry.models = {name: model for name, models in study.models.items() if (model := models[region])}
        if self.timing is None:
            entry.basis = f"{study.predicted} alone"
        elif self.chains.found and self.timing.guides[region] is Guide.TRAFFIC:
            is_link = any(chain.region == region for chain in self.chains.found)
            entry.models["time"], basis = self.timing.on_network(region, is_link), Basis.NETWORK
        elif self.timing.guides[region] is Guide.TRAFFIC and self.timing.is_simulators_own(region):
            entry.models["time"], basis = self.timing.on_network(region), Basis.NETWORK
            entry.basis = "its calls and bytes on the network, since SimGrid has no tree for this operation"
        elif chosen := self.timing.choose(region, self._cost_grows(region, time)):
            entry.models["time"], basis = chosen
            entry.basis = basis.text(self.timing.guides[region], self.timing.network.name)
        for role, name in study.original_names.items():
            if role in entry.models:
                entry.models.setdefault(name, entry.models[role])
        return basis

    def _cost_grows(self, region: int, time: TimeView) -> bool:
        """Waiting that is predicted from the culprit's blocks must not also be fitted to the times."""
        may_wait = region in self.imbalances or self.study.regions[region].kind == "mpi"
        from_counts = (
            self.timing is not None and self.timing.counts_only and bool(self.imbalances) and may_wait
        )
        return (time.bottleneck is not None or time.drifts) and not from_counts

    def _reach(self, region: int, counted: list[str], basis: Basis | None) -> Reach:
        study, timing = self.study, self.timing
        is_guided = not (basis and basis.rests_on_time_alone)
        if counted and is_guided:
            present = study.samples[counted[0]].present[region]
        elif basis in (Basis.BY_VISIT, Basis.NEARBY_WORK) and timing is not None and timing.counts_only:
            present = study.samples["visits"].present[region]
        elif timing is None:
            present = study.samples[study.predicted].present[region]
        else:
            present = timing.samples.present[region]
            if not present.any() or (timing.priors[region] and is_guided):
                present = np.isfinite(study.at_points(timing.measured[region : region + 1])[0])
        return self.measured.reach(present)

    def _views(self, region: int, counted: list[str], time: TimeView, work: WorkView) -> tuple[str, ...]:
        """Those that were compared, or the one at hand."""
        timed = time.agrees or time.bottleneck is not None
        against_code = self.timing is not None and self.timing.guides[region] is Guide.EXPECTATION
        views = {
            "expected": work.agrees or bool(work.findings) or (timed and against_code),
            "blocks": bool(counted),
            "time": timed or (not counted and self.timing is not None),
        }
        return tuple(name for name, used in views.items() if used)

    def _correction(self, region: int, entry: RegionReport, time: TimeView) -> Finding | None:
        timing, mended, basis = self.timing, entry.models.get("time"), self._bases[entry.region.id]
        if timing is None or self.bottlenecks is None or not self.bottlenecks.matters[region]:
            return None
        alone: Model | None = timing.alone[region]
        if (
            alone is None
            or mended is None
            or (basis and basis.rests_on_time_alone)
            or not (time.agrees or timing.restricted[region])
        ):
            return None
        unsupported = [term for term in alone.varying_terms if term not in mended.terms]
        ratio = alone.far.value / mended.far.value if mended.far.value else 1.0
        if not unsupported or 1 / _CORRECTION < ratio < _CORRECTION or timing.counts_only:
            return None
        evidence = guide.value if (guide := timing.guides[region]) else "the code"
        return Finding(
            "corrected",
            f"Time alone suggests {alone.text(3)}, but there is no such growth in {evidence}, "
            f"and {mended.text(3)} fits within the noise.",
            evidence={"time_alone": alone.expr, "ratio_at_8x": ratio},
        )

    def _doubt(
        self, region: int, entry: RegionReport, reach: Reach, time: TimeView, work: WorkView
    ) -> Finding | None:
        measured, study = self.measured, self.study
        counts = [model for name in study.counted(region) if (model := study.model(name, region))]
        is_shaped = self._bases[entry.region.id] is Basis.NEARBY_WORK
        # The code can vouch for two values, and an exact count for three; noisy values need four.
        needed = 2 if work.agrees else 3 if counts or time.agrees or is_shaped else 4
        if gap := measured.gap(reach, needed, for_counts=bool(counts)):
            return gap
        if work.doubt:
            return measured.inconclusive(work.doubt, measured.further_runs(study.ranks, for_counts=True))
        if time.doubt and (time.suspicious or len(entry.views) < 2):
            return measured.inconclusive(time.doubt, (), repeat=True)
        if self._bases[entry.region.id] is Basis.DISTURBED:
            reason = "Its time was measured only in oversubscribed runs, and no count stands in for it."
            runs = (study.named(study.design.largest),)
            return measured.inconclusive(f"{reason} It needs a core for each rank.", runs)
        if not time.bottleneck and self._outgrows_work(region, entry):
            return measured.inconclusive(
                "Its time may outgrow its work, by too little to be an alarm.", (), repeat=True
            )
        models = [*counts, entry.models.get(study.predicted)] if not work.agrees else counts
        if misfit := next((model.misfit for model in models if model and model.misfit), None):
            return measured.inconclusive(f"No model fits: {misfit}.", repeat=not counts)
        return None
