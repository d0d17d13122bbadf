"""Every proved expectation of a generated program, against the blocks that it really executes."""

import os

import pytest
from random_programs import program
from toolchain import build_text, by_path, expectations, measure

from scalejudge.analyzer.growth import formula

# More seeds make a longer search: SEEDS=50 pytest tests/expectation/test_random_programs.py
SEEDS = range(int(os.environ.get("SEEDS", "3")))
# (from, to, how far the growth may lie below and above that of the stated terms). Lower-order terms and
# rounding need the slack; any wrong power lies outside it.
STEPS = [
    ({"n": 256, "p": 2}, {"n": 4099, "p": 2}, 2.0, 1.7),
    ({"n": 1500, "p": 4}, {"n": 1500, "p": 24}, 2.2, 2.0),
]
# Below this, a region's fixed overhead hides its growth.
ENOUGH_BLOCKS = 200


def contradiction(expected, before, after, step):
    start, end, below, above = step
    if not all(
        formula.evaluate(assumption, point) for assumption in expected.assumes for point in (start, end)
    ):
        return None
    terms = [
        formula.evaluate(term, end) / formula.evaluate(term, start) for term in expected.expr.split(" + ")
    ]
    growth = after / before
    if expected.bound == "tight" and growth < min(terms) / below and before > ENOUGH_BLOCKS:
        return f"grew only {growth:.3g} times from {start} to {end}"
    # An upper bound says nothing of the way up to it, but a count must not leave it behind.
    is_near = expected.bound == "tight" or after > 30 * formula.evaluate(expected.expr, end)
    if growth > max(1, *terms) * above and is_near and before > ENOUGH_BLOCKS:
        return f"grew {growth:.3g} times from {start} to {end}"
    return None


@pytest.mark.parametrize("seed", SEEDS)
def test_proofs_agree_with_executed_blocks(seed, tmp_path):
    binary = build_text(tmp_path, program(seed, kernels=40), "-O2")
    found, wrong, checked = expectations(binary, "n"), {}, set()
    for step in STEPS:
        before, after = (
            by_path(measure(binary, point["n"], ranks=point["p"]), "blocks") for point in step[:2]
        )
        for path in sorted(before.keys() & after.keys() - {"main"}):
            expected = found.get(path.removeprefix("main/"))
            callers = (
                found.get("/".join(path.split("/")[1:depth])) for depth in range(2, path.count("/") + 1)
            )
            if expected is None and not any(
                caller and "only small runs" in (caller.reason or "") for caller in callers
            ):
                wrong[path] = "ran, but was taken never to run"
            elif expected and expected.source == "proved":
                checked.add(path)
                if problem := contradiction(expected, before[path], after[path], step):
                    wrong[path] = f"{expected.expr} ({expected.bound}) {problem}"
    assert wrong == {}
    assert len(checked) > 0.85 * len(after)
