"""Counts as real decompositions make them, predicted from few ranks."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import Evaluator
from scalejudge.analyzer.data.shapes import process_grid
from scalejudge.analyzer.growth.terms import terms_in
from scalejudge.analyzer.modeling import ExperimentDesign
from scalejudge.analyzer.modeling.causes import Count, compose
from scalejudge.analyzer.modeling.constraints import Constraints
from scalejudge.analyzer.modeling.counts import CountModeler
from scalejudge.analyzer.modeling.forms import Forms

RANKS, SIZES = (1, 2, 4, 8, 16), (16, 24, 32)
NEAR, FAR = (64, 32), (262144, 32)


def modeler(ranks=RANKS, targets=(NEAR, FAR)):
    return CountModeler(
        Forms(ExperimentDesign("pn", np.array(list(product(ranks, SIZES)), float), np.array(targets)))
    )


def series(fitter, truth):
    return np.array([truth(int(p), int(n)) for p, n in fitter.design.points], float)


def fitted(truth, limits=None, **options):
    fitter = modeler(**options)
    return fitter.fit(series(fitter, truth)[None], [limits or Constraints()])[0]


def sides(p, dimensions=3):
    return [min(edge - 1, 2) for edge in process_grid(p, dimensions)]


@given(st.integers(1, 1024), st.integers(1, 3))
def test_a_grid_holds_all_ranks_and_none_is_more_even(ranks, dimensions):
    grid = process_grid(ranks, dimensions)
    assert math.prod(grid) == ranks and list(grid) == sorted(grid, reverse=True)
    divisors = [edge for edge in range(1, ranks + 1) if ranks % edge == 0]
    others = (each for each in product(divisors, repeat=dimensions) if math.prod(each) == ranks)
    assert grid[0] == min(map(max, others))


DECOMPOSITIONS = {
    "neighbours": lambda p, n: math.prod(side + 1 for side in sides(p)) - 1,
    "faces": lambda p, n: 8 * n * n * sum(sides(p)),
    "box with ghosts": lambda p, n: math.prod(n + side for side in sides(p)),
    "edges of a square": lambda p, n: 3 + 5 * n * sum(sides(p, 2)),
    "shared cube with ghosts": lambda p, n: math.prod(
        -(-n // edge) + min(edge - 1, 2) for edge in process_grid(p, 3)
    ),
    "share and surface": lambda p, n: (
        9 * n**3 // p + 2 * sum(n * n * edge // p for edge in process_grid(p, 3))
    ),
}


@pytest.mark.parametrize("name", DECOMPOSITIONS)
def test_decompositions_are_followed_past_the_runs(name):
    truth = DECOMPOSITIONS[name]
    estimate = fitted(truth)
    assert estimate.value[1] == pytest.approx(truth(*NEAR), rel=0.01)
    assert not estimate.rises and estimate.is_settled


def test_a_shape_is_one_formula_for_every_reader():
    estimate = fitted(DECOMPOSITIONS["faces"])
    model = Model(("p", "n"), estimate.terms, (), None)
    assert model.expr == "48*n**2"
    points = np.array([(2, 10), (12, 7), (100000, 3)], float)
    assert Evaluator("pn", points)(model.terms) == pytest.approx([800, 8 * 49 * 4, 48 * 9])
    assert model.value({"p": 12, "n": 7}) == pytest.approx(8 * 49 * 4)


def test_all_ranks_or_neighbours_is_left_to_the_code():
    """Up to eight ranks, every other rank is a neighbour."""
    options = {"ranks": (1, 2, 4, 8)}
    alone = fitted(lambda p, n: p - 1, **options)
    assert not alone.rises and alone.rising[2] > 1e5
    proved = fitted(lambda p, n: p - 1, Constraints(terms_in("p"), is_tight=True), **options)
    assert proved.rises and proved.value[2] == pytest.approx(FAR[0] - 1)
    bounded = fitted(lambda p, n: p - 1, Constraints(terms_in("1")), **options)
    assert bounded.is_settled and bounded.value[2] == pytest.approx(26)
    assert fitted(lambda p, n: p - 1).rises


def test_a_staircase_that_the_code_shows_goes_on():
    estimate = fitted(lambda p, n: 100 * math.ceil(math.log2(p) / 2), Constraints(terms_in("log2(p)"), True))
    assert estimate.value[2] == pytest.approx(900)


@pytest.mark.parametrize("seed", range(20))
def test_scatter_never_becomes_growth(seed):
    random = np.random.default_rng(seed)
    estimate = fitted(lambda p, n: round(40 * n * n * random.uniform(0.93, 1.07)))
    assert not estimate.rises
    assert estimate.low[2] <= 40 * 32 * 32 * 1.07 and estimate.value[2] < 2 * 40 * 32 * 32


@pytest.mark.parametrize("seed", range(20))
def test_a_few_small_numbers_are_no_exact_formula(seed):
    steps = dict(zip(RANKS, np.cumsum(np.random.default_rng(seed).integers(3, 20, 5)), strict=True))
    estimate = fitted(lambda p, n: int(steps[p]) * n**3)
    assert not (estimate.exact and estimate.rises)


def test_a_rise_that_nothing_explains_stays_open():
    irregular = dict(zip(RANKS, (7, 19, 23, 61, 97), strict=True))
    estimate = fitted(lambda p, n: irregular[p] * n + n * n % (p + 6))
    assert not estimate.rises and estimate.rising[2] > 50 * estimate.value[2]


def test_a_proved_size_is_followed_through_three_small_values():
    design = ExperimentDesign("pn", np.array(list(product(RANKS, (4, 6, 8))), float), np.array([(64, 100)]))
    fitter = CountModeler(Forms(design))
    (estimate,) = fitter.fit(series(fitter, lambda p, n: n + 2)[None], [Constraints(terms_in("n"), True)])
    assert estimate.value[1] == pytest.approx(102, rel=0.25)


def test_irregular_loops_do_not_multiply_their_errors():
    """A loop over the prime factors of p, and in it one over the groups so far, which are fewer than p."""
    ranks = (1, 2, 4, 8, 16, 27, 36, 64, 125, 216, 512)
    factors = dict(zip(ranks, (1, 1, 2, 3, 4, 3, 4, 6, 3, 6, 9), strict=True))
    groups = dict(zip(ranks, (1, 1, 3, 7, 15, 13, 31, 63, 31, 202, 511), strict=True))
    fitter = modeler(ranks)
    outer, inner = (series(fitter, lambda p, n, table=table: table[p]) for table in (factors, groups))
    whole = compose(fitter, [Count(outer), Count(inner, ((1, 0),))]).whole[1]
    assert whole.value[2] < 3 * FAR[0]


def test_a_nest_gives_more_terms_than_one_search_would():
    fitter = modeler()

    def count(truth, *outer):
        return Count(series(fitter, truth), outer)

    counts = [
        count(lambda p, n: 1),
        count(lambda p, n: n, (1, 0)),
        count(lambda p, n: n * n, (1, 1)),
        count(lambda p, n: n**3, (1, 2)),
        count(lambda p, n: p, (1, 0)),
        count(lambda p, n: n * p, (1, 4)),
    ]
    weights = (3, 4, 5, 6, 2, 50)
    blocks = Count(
        np.dot(weights, [each.values for each in counts]), tuple(zip(weights, range(6), strict=True))
    )
    whole = compose(fitter, [*counts, blocks]).whole[-1]
    p, n = FAR
    assert whole.exact and whole.grows_by == 4
    assert whole.value[2] == pytest.approx(3 + 4 * n + 5 * n**2 + 6 * n**3 + 2 * p + 50 * n * p)


def test_neighbours_found_in_a_loop_over_ranks_do_not_grow_with_it():
    fitter = modeler()
    loop = Count(series(fitter, lambda p, n: p), whole=Constraints(follows_ranks=True))
    sends = Count(
        series(fitter, DECOMPOSITIONS["neighbours"]), ((1, 0),), each=Constraints(terms_in("1")), most=1
    )
    over_ranks, sent = compose(fitter, [loop, sends]).whole
    assert over_ranks.rises and not sent.rises and sent.value[2] == pytest.approx(26)
