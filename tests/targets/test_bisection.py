import math

from hypothesis import given
from hypothesis import strategies as st

from scalejudge.analyzer.campaign.targets.bisection import Bisection, Probed, families

TARGET = 2**18  # also a square and a cube


def search(first, power, accepts):
    tried = []

    def probe(ranks):
        tried.append(ranks)
        return Probed(ranks >= first, (ranks / (first - 0.5)) ** power) if accepts(ranks) else Probed(None)

    bisection = Bisection(TARGET, probe(TARGET).excess, families(0))
    bisection.run(probe, lambda left: True)
    return bisection, tried


@given(st.integers(1, TARGET), st.sampled_from([0, 1 / 3, 1, 2]))
def test_it_finds_the_first_rank_count(first, power):
    bisection, tried = search(first, power, lambda ranks: True)
    assert (bisection.first, bisection.clean) == (first, first - 1)
    assert len(tried) <= (8 if power else 30)


@given(st.integers(30, TARGET), st.sampled_from([0, 1]))
def test_among_cubes_for_a_program_that_takes_no_other_count(first, power):
    bisection, _ = search(first, power, lambda ranks: round(math.cbrt(ranks)) ** 3 == ranks)
    assert bisection.clean < first <= bisection.first <= math.ceil(math.cbrt(first) + 1) ** 3
