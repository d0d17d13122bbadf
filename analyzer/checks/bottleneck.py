"""Time that the work does not explain: ranks wait for each other, or a unit of work takes ever longer."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from scalejudge.analyzer.checks.common import remedies
from scalejudge.analyzer.checks.common.alarms import placed
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.checks.common.slowdowns import SlowdownCauses, told_imbalance
from scalejudge.analyzer.data.critical_path import TRACED
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.prediction.analysis import RunAnalysis
from scalejudge.analyzer.prediction.chains import Chain
from scalejudge.analyzer.prediction.imbalance import Imbalance
from scalejudge.analyzer.prediction.unit_costs import Slowdown
from scalejudge.analyzer.support.phrases import counted, joined, point

RULE = CheckRule("bottleneck", "Time grows faster than the work, or ranks wait for each other.")


def check(case: Case) -> Iterator[Finding]:
    predictions, analysis = case.predictions, case.predictions.analysis
    if analysis is None:
        return
    found = _by_region(analysis)
    groups: dict[Hashable, list[RegionPrediction]] = {}
    for entry in predictions.regions:
        if finding := found.get(entry.region.id):  # the call paths through one call make one chain
            is_shared = finding.cause == "chain" and entry.site is not None
            groups.setdefault(entry.site if is_shared else entry.region.id, []).append(entry)
    for members in groups.values():
        finding = found[members[0].region.id]
        yield placed(predictions, replace(finding, remedy=_remedy(finding, members[0])), members)


def _by_region(analysis: RunAnalysis) -> dict[str, Finding]:
    """What the counts show overrules what the times do, unless the times name a culprit too."""
    found: dict[int, Finding] = {}
    for region in range(len(analysis.data.regions)):
        slowdown = analysis.time_view(region).slowdown
        if slowdown and analysis.times and not analysis.times.traffic.is_simulators_own(region):
            found[region] = _of_slowdown(analysis, region, slowdown)
    for region, imbalance in analysis.imbalances.counted.items():
        if region not in found or found[region].culprit is None:
            found[region] = _of_imbalance(analysis, imbalance)
    found |= {chain.region: _of_chain(analysis, chain) for chain in analysis.chains.found}
    if not analysis.imbalances.counted and (waiter := analysis.chains.uneven_phases()) is not None:
        found[waiter] = _of_imbalance_by_phase(analysis)
    return {analysis.data.regions[region].id: finding for region, finding in found.items()}


def _remedy(finding: Finding, entry: RegionPrediction) -> str:
    if finding.culprit and finding.culprit.kind == "mpi":
        return remedies.POINT_TO_POINT
    if finding.culprit:
        return (
            f"Spread the work of {finding.culprit.name} evenly over the ranks. Tuning the wait will not help."
        )
    if finding.cause == "communication" and entry.hazard:
        return remedies.against_hazard(entry)
    return remedies.BY_CAUSE[finding.cause or "unknown"]


def _of_slowdown(analysis: RunAnalysis, region: int, slowdown: Slowdown) -> Finding:
    assert analysis.times is not None
    data, fits, trend, rate = (
        analysis.data,
        analysis.times.fits,
        slowdown.trend,
        slowdown.false_discovery_rate,
    )
    axis, present = trend.axis, fits.samples.present[region]
    values = data.design.points[present, axis.index]
    growth, low, high = (float(column[region]) for column in (trend.growth, trend.low, trend.high))
    cause = SlowdownCauses(data, analysis.imbalances, fits.samples, region, axis).find()
    work = guide.value if (guide := fits.guides[region]) else "the work"
    return Finding(
        RULE.name,
        "slows",
        "",
        f"From {axis.name}={values.min():.10g} to {values.max():.10g}, time grows {growth:.3g} times "
        f"more than {work} would explain. {cause.reason}",
        certainty=f"The factor lies between {low:.3g} and {high:.3g} (90%). "
        f"It passes at a false discovery rate of {max(rate, 1e-6):.1g}.",
        cause=cause.name,
        culprit=data.regions[cause.culprit.region] if cause.culprit else None,
        evidence={
            "parameter": axis.name,
            "growth": growth,
            "low": low,
            "high": high,
            "p_value": float(trend.p_value[region]),
            "false_discovery_rate": rate,
            "waiting_share": cause.waiting_share,
            "imbalance": cause.culprit and cause.culprit.ratio,
        },
    )


def _of_imbalance(analysis: RunAnalysis, imbalance: Imbalance) -> Finding:
    data = analysis.data
    return Finding(
        RULE.name,
        "slows",
        "",
        f"Load imbalance makes ranks wait for the busiest one: {told_imbalance(data, imbalance, data.last)}. "
        f"An even split would save {imbalance.excess:.0%} of that rank's work.",
        certainty="Block counts are exact, so the imbalance is certain. Its cost assumes that all"
        " blocks take "
        "the same time.",
        cause="waiting",
        culprit=data.regions[imbalance.region],
        evidence={"imbalance": imbalance.ratio, "excess_share": imbalance.excess},
    )


def _of_chain(analysis: RunAnalysis, chain: Chain) -> Finding:
    told, evidence = _critical_path(analysis)
    growth, polls = chain.growth.expr, analysis.data.polls[chain.region]
    return Finding(
        RULE.name,
        "slows",
        "",
        f"Ranks are serialised here: each waits for the one before, in a chain that grows as {growth}."
        f" {told}",
        certainty=joined(
            "The runs' own messages were replayed, in blocks and messages and with no clock.",
            "It polls, so their order and its length vary from run to run." if polls else None,
        ),
        expr=growth,
        cause="chain",
        evidence={"growth": growth, "turns": analysis.chains.longest(chain.measure), **evidence},
    )


def _of_imbalance_by_phase(analysis: RunAnalysis) -> Finding:
    told, evidence = _critical_path(analysis)
    return Finding(
        RULE.name,
        "slows",
        "",
        "Load imbalance moves from phase to phase: different ranks are busiest at different times, and"
        f" the others wait. {told}",
        certainty="The runs' own messages were replayed in blocks, which are all taken to cost the same.",
        cause="waiting",
        evidence=evidence,
    )


def _critical_path(analysis: RunAnalysis) -> tuple[str, dict[str, float]]:
    """Its lengths in the largest run, as a sentence and as evidence."""
    data, chains = analysis.data, analysis.chains
    blocks, rounds = (chains.last_path.lengths[measure] for measure in TRACED)
    ratio, run = blocks.path / max(blocks.busiest, 1), point(data.named(data.design.points[chains.last]))
    told = f"At {run}, the critical path has {ratio:.3g} times the busiest rank's blocks"
    if rounds.excess > 0:
        told += f", and {counted(round(rounds.excess), 'more serialised message')} than any rank's own"
    evidence = {"path_blocks": blocks.path, "busiest_blocks": blocks.busiest}
    return f"{told}.", evidence | {"path_rounds": rounds.path, "busiest_rounds": rounds.busiest}
