"""Holds a proved formula against the blocks that two runs executed."""

from scalejudge.analyzer.growth import formula

# Below this, a region's fixed overhead hides its growth.
ENOUGH_BLOCKS = 200


def contradiction(expected, before, after, step):
    """A step is two points, and how far the growth may lie below and above that of the stated terms."""
    start, end, below, above = step
    holds = (formula.evaluate(assumption, point) for assumption in expected.assumes for point in (start, end))
    if expected.source != "proved" or before <= ENOUGH_BLOCKS or not all(holds):
        return None
    terms = [
        formula.evaluate(term, end) / formula.evaluate(term, start) for term in expected.expr.split(" + ")
    ]
    growth = after / before
    if expected.bound == "tight" and growth < min(terms) / below:
        return f"grew only {growth:.3g} times from {start} to {end}"
    # An upper bound says nothing of the way up to it, but a count must not leave it behind.
    is_near = expected.bound == "tight" or after > 30 * formula.evaluate(expected.expr, end)
    may_shrink = expected.bound == "tight" and after > 10 * ENOUGH_BLOCKS
    if growth > max(0 if may_shrink else 1, *terms) * above and is_near:
        return f"grew {growth:.3g} times from {start} to {end}"
    return None
