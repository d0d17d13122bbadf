"""Growth with p that the code itself shows."""

from __future__ import annotations

from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.growth.terms import RANKS, terms_in


def grows_with_ranks(text: str | None) -> bool:
    """Whether a term grows as a power of p."""
    return any(term.along({RANKS: 1})[0] > 0 for term in terms_in(text) or ())


def expected_hazard(expected: Expected | None) -> str | None:
    """A hazard that the code itself shows. An upper bound shows none."""
    if expected is None or expected.waits:
        return None
    if expected.expr:
        text, source, bound, unit = expected.expr, expected.source, expected.bound, ""
    else:
        text, source = expected.per_visit or "1", expected.per_visit_source
        bound, unit = expected.per_visit_bound, " a visit"
    if expected.per_visit_bound == "tight" and bound != "tight" and expected.per_visit:
        text, source, bound, unit = expected.per_visit, expected.per_visit_source, "tight", " a visit"
    if bound != "tight" or not grows_with_ranks(text):
        return None
    return f"By the code ({source}), one rank's cost grows with p, as {text}{unit}."
