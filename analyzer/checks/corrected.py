"""A fit to the times alone had a term that the counts or the code rule out."""

from __future__ import annotations

from collections.abc import Iterator

from scalejudge.analyzer.checks.common.places import named, site_of
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule("corrected", "Time alone suggested a growth that the counts or the code rule out.")
WORTH_TELLING = 1.5  # the factor between the two models, far out


def check(case: Case) -> Iterator[Finding]:
    predictions, analysis = case.predictions, case.predictions.analysis
    if analysis is None or analysis.times is None or analysis.unit_costs is None or analysis.data.counts_only:
        return
    fits = analysis.times.fits
    for region, cost in enumerate(predictions.own_costs):
        entry, alone, chosen = cost.entry, fits.alone[region], cost.entry.models.get("time")
        is_guided = not (cost.basis and cost.basis.rests_on_time_alone)
        is_checked = is_guided and (cost.time.agrees or fits.restricted[region] is not None)
        if not (alone and chosen and is_checked and analysis.unit_costs.matters[region]):
            continue
        ratio = alone.far.value / chosen.far.value if chosen.far.value else 1.0
        if set(alone.varying_terms) <= set(chosen.terms) or 1 / WORTH_TELLING < ratio < WORTH_TELLING:
            continue
        evidence = guide.value if (guide := fits.guides[region]) else "the code"
        yield Finding(
            RULE.name,
            "note",
            f"corrected: {named(entry.region, entry.site)}",
            f"Time alone suggests {alone.text(3)}, but there is no such growth in {evidence}, "
            f"and {chosen.text(3)} fits within the noise.",
            site_of(predictions, entry.region),
            entry.region.callpath,
            regions=(entry.region.id,),
            evidence={"time_alone": alone.expr, "ratio_at_8x": ratio},
            gates=(RULE.name,),
        )
