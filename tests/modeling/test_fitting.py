from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import N, P, same_function

from scalejudge.analyzer.data.normal_form import PmnfFactor, polynomial_text, without_shifts
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.modeling import ExperimentDesign, fit, summarise
from scalejudge.analyzer.modeling.counts import fit_free_counts

FACTORS = ["log2({0})", "sqrt({0})", "{0}", "{0}*log2({0})", "{0}**1.5", "{0}**2", "{0}**3"]


def design_of(names, *values, repeat=1):
    points = np.array(list(product(*values)), dtype=float)
    return ExperimentDesign(names, np.repeat(points, repeat, axis=0), 8 * points.max(axis=0, keepdims=True))


def exact(design, text, points=None):
    points = design.points[design.point_of_run] if points is None else points
    return np.array([formula.evaluate(text, dict(zip(design.parameters, p, strict=True))) for p in points])


def fit_one(design, values, counts=False, **options):
    fitter = fit_free_counts if counts else fit
    return fitter(design, summarise(design, np.array([values], dtype=float)), **options)[0]


@pytest.mark.parametrize(
    "truth",
    [
        "7",
        "3 + 2*p",
        "2 + 500/p",
        "300/p + 0.25*p",
        "20*p + 0.001*p**2",
        "p**4",
        "5 + log2(p)**2",
        "9/sqrt(p)",
    ],
)
def test_exact_values_give_their_formula(truth):
    design = design_of("p", [4, 8, 16, 32, 64, 128])
    model = fit_one(design, exact(design, truth))
    assert model.exact
    assert same_function(model.expr, truth, "p")


@pytest.mark.parametrize(
    "truth",
    [
        "n**3 + 20*n*p",
        "12 + 9*n**2/p + 3*n",
        "4*(n + 1)**3",
        "8*(p - 1)*n",
        "n**2*log2(n)/p + 6*log2(p)",
        "1000000*n**3 + 2*p",
    ],
)
def test_counts_in_two_parameters(truth):
    design = design_of("pn", P, N)
    assert same_function(fit_one(design, exact(design, truth), counts=True).expr, truth)


def test_four_parameters_on_a_scattered_design():
    random, truth = np.random.default_rng(0), "5 + 2*p*n + 3*a**2*log2(b)"
    points = random.choice([2.0, 4, 8, 16, 32], (60, 4))
    design = ExperimentDesign("pnab", points)
    assert same_function(fit_one(design, exact(design, truth)).expr, truth, "pnab")


def test_lines_and_one_more_point_tell_a_sum_from_a_product():
    points = np.array([(p, 10) for p in P] + [(4, n) for n in N[1:]] + [(16, 40)], dtype=float)
    design = ExperimentDesign("pn", points)
    for truth in ("2*p + n**2", "2*p*n**2"):
        assert same_function(fit_one(design, exact(design, truth)).expr, truth)


def test_three_sizes_do_not_buy_three_terms():
    """Many values of p must not pass for evidence about n."""
    design = design_of("pn", [1, 8, 27, 64], [10, 15, 20])
    values = exact(design, "400*n**3 + 30*n**2") * (1 + 1e-4 * np.sin(np.arange(12)))
    model = fit_one(design, values, counts=True)
    assert not model.exact
    assert model.predictions[0].value == pytest.approx(400 * 160**3, rel=0.03)


def test_neighbour_counts_level_off():
    design = design_of("pn", [1, 8, 27, 64], [10, 15, 20])
    neighbours = np.repeat([0, 7, 26, 26], 3)
    model = fit_one(design, neighbours * exact(design, "n**2"), counts=True)
    assert model.expr == "26*n**2" and model.predictions[0].value == pytest.approx(26 * 160**2)


def test_a_change_of_regime_is_modelled_from_the_change_on():
    design = design_of("p", 2.0 ** np.arange(1, 10), repeat=3)
    values = np.where(exact(design, "p") >= 32, exact(design, "200 + 3*p"), 20)
    model = fit_one(design, values * np.random.default_rng(1).uniform(0.98, 1.02, 27))
    assert model.regime == ("p", 32)
    assert model.predictions[0].value == pytest.approx(200 + 3 * 4096, rel=0.05)


@pytest.mark.parametrize("point", [7, 24])
def test_one_disturbed_run_gets_no_term_of_its_own(point):
    design = design_of("pn", P, N)
    values = exact(design, "50 + n") * np.random.default_rng(2).uniform(0.97, 1.03, 25)
    values[point] *= 12
    model = fit_one(design, values)
    assert model.ignored_point == point
    assert model.predictions[0].value == pytest.approx(1330, rel=0.1)


def test_an_outlying_repetition_is_named():
    design = design_of("p", P, repeat=4)
    values = exact(design, "p") * np.random.default_rng(3).uniform(0.95, 1.05, 20)
    values[18] *= 10
    assert summarise(design, values[None]).outliers == ((0, 18),)


@pytest.mark.parametrize("truth", ["2**p", "5*1.3**p"])
def test_exponential_growth_is_a_misfit(truth):
    design = design_of("p", [5, 10, 15, 20, 25, 30])
    model = fit_one(design, exact(design, truth))
    assert "exponential" in model.misfit
    assert model.predictions[0].high > 1000 * model.predictions[0].value


def test_a_parameter_that_is_ruled_out_stays_out():
    design = design_of("pn", P, N)
    assert formula.names(
        fit_one(design, exact(design, "n*p**0.1"), allowed=np.array([[False, True]])).expr
    ) == {"n"}


@pytest.mark.parametrize("seed", [11, 12])
def test_noisy_predictions_are_close_and_their_intervals_honest(seed):
    random, design = np.random.default_rng(seed), design_of("pn", P, N, repeat=5)
    truths = [
        f"{a} + {b}*{f.format('p')}{random.choice(['*', f' + {c}*'])}{g.format('n')}"
        for (a, b, c), (f, g) in zip(
            random.uniform(1, 50, (200, 3)), random.choice(FACTORS, (200, 2)), strict=True
        )
    ]
    values = np.array([exact(design, truth, design.points)[design.point_of_run] for truth in truths])
    models = fit(design, summarise(design, values * random.uniform(0.8, 1.2, values.shape)))
    value, low, high = np.array([model.predictions[0] for model in models]).T
    expected = np.array([exact(design, truth, design.targets)[0] for truth in truths])
    assert np.mean(np.abs(value / expected - 1) < 0.2) >= 0.9
    assert np.mean((low <= expected) & (expected <= high)) >= 0.85
    assert np.median(high / low) < 1.3
    assert np.median([model.noise for model in models]) == pytest.approx(0.2 / 3**0.5, rel=0.05)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0.5, 1, 2, 3, 64, 1e9]),
            st.sampled_from([1, 10, 20, 30]),
            st.one_of(st.just(np.nan), st.just(0.0), st.floats(1e-12, 1e15), st.integers(1, 9)),
        ),
        min_size=1,
        max_size=20,
    ),
    st.booleans(),
)
def test_any_data_gives_an_ordered_interval_that_matches_the_formula(rows, counts):
    table = np.array(rows, dtype=float)
    design = ExperimentDesign("pn", table[:, :2], np.array([[128.0, 40.0]]))
    model = fit_one(design, table[:, 2], counts=counts)
    if np.isnan(table[:, 2]).all():
        assert model is None
        return
    value, low, high = model.predictions[0]
    assert 0 <= low <= value <= high < np.inf
    if not counts:  # a count's prediction starts from the nearest run, and not from the formula
        assert model.value({"p": 128, "n": 40}) == pytest.approx(
            value, rel=1e-4, abs=1e-9 * np.nanmax(table[:, 2])
        )


def test_shifted_powers_multiply_out():
    polynomial = {(PmnfFactor(3, 0, 1), PmnfFactor(1, 1, -1)): 2.0}
    assert polynomial_text(polynomial, "np") == "2*(n + 1)**3*(p - 1)*log2(p)"
    assert same_function(polynomial_text(without_shifts(polynomial), "np"), polynomial_text(polynomial, "np"))
