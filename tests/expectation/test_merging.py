"""Values after a branch."""

from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.values import merge_numbers, unknown


def test_a_branch_that_rules_out_the_only_unknown():
    known = sum((algebra.symbol(algebra.PARAMETER, f"n{i}").poly for i in range(12)), algebra.ZERO)
    test = algebra.at_least_zero(algebra.symbol(algebra.PARAMETER, "m").poly - 5)
    taken = algebra.select(test, known, unknown("data"))
    assert merge_numbers(test, taken, known) == known
