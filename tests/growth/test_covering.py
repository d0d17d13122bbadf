"""`covers` against the values of the formulas at enormous points, and against cases worked by hand."""

import itertools
import random
from fractions import Fraction

import numpy as np
import pytest

from scalejudge.analyzer.growth.assumptions import Assumption, parse_assumptions, strongest
from scalejudge.analyzer.growth.covering import covers
from scalejudge.analyzer.growth.terms import NoNormalFormError, Term, format_terms, parse_terms


@pytest.mark.parametrize(
    ("larger", "smaller", "assuming", "holds"),
    [
        ("n + p**4", "n**(11/12)*sqrt(p)", [], False),
        ("n + p**6", "n**(11/12)*sqrt(p)", [], True),
        ("n + p", "n*p", [], False),
        ("n**2 + p**2", "n*p", [], True),
        ("n**2/p", "p", [], False),
        ("n**2/p", "p", ["p <= n"], True),
        ("n/p", "1", ["8*p < n"], True),
        ("n + m", "p", ["p <= n + m"], True),
        ("n", "p", ["p <= n + m"], False),
        ("log2(n)", "log2(p)", ["p <= n**3"], True),
        ("log2(n)", "log2(n/p)", [], True),
        ("log2(n/p)", "log2(n)", ["p <= n"], False),
        ("log2(n/p)", "log2(n)", ["p**2 <= n"], True),
        ("log2(n/p) + log2(p)", "log2(n)", [], True),
        ("n*log2(n) + p", "sqrt(n*p)*log2(n)", [], False),
        ("n*log2(n)**2 + p", "sqrt(n*p)*log2(n)", [], True),
        ("n**1.01", "n*log2(n)**9", [], True),
        ("2**n", "n**9", [], True),
        ("2**n", "3**n", [], False),
    ],
)
def test_cases_worked_by_hand(larger, smaller, assuming, holds):
    assert covers(parse_terms(larger), parse_terms(smaller), parse_assumptions(assuming)) == holds


def random_term(rng):
    powers = [Fraction(k, 2) for k in range(-2, 5)]
    n, p = (Term.of(name, rng.choice(powers), rng.choice([0, 0, 1, 2])) for name in "np")
    return n.times(p)


def logarithm(term, at):
    """Of the term's value, where `at` holds the logarithms of the parameters."""
    powers = sum(float(e) * at[base] for base, e in term.powers)
    return powers + sum(e * np.log(1 + at[of[0][0]]) for of, e in term.logs) + 0 * at["n"]


def largest_excess(larger, smaller, assuming, size):
    """Over a grid that holds every ratio of these exponents, with a logarithm's worth of room around each."""
    ratios = {a / b for a in range(7) for b in range(1, 7)}
    ratios |= {(a + b) / 2 for a, b in itertools.pairwise(sorted(ratios))}
    shifts = np.arange(-16, 16, 1 / 12) * np.log(size)
    other = np.concatenate([ratio * size + shifts for ratio in ratios] + [size ** np.linspace(0, 1, 25), [0]])
    other = other[other >= 0]
    fixed = np.full(len(other), float(size))
    at = {"n": np.concatenate([fixed, other, [0]]), "p": np.concatenate([other, fixed, [0]])}
    excess = logarithm(smaller, at) - np.max([logarithm(term, at) for term in larger], axis=0)
    for small, large in assuming:
        excess[logarithm(small, at) > logarithm(large, at) + 1e-3] = -np.inf
    return excess.max()


@pytest.mark.parametrize("seed", range(4))
def test_a_covered_term_stays_within_a_constant_factor(seed):
    rng, outcomes = random.Random(seed), []
    for _ in range(150):
        larger, smaller = [random_term(rng) for _ in range(rng.randint(1, 3))], random_term(rng)
        assuming = [(Term.of("p", rng.randint(1, 2)), Term.of("n", rng.randint(1, 3)))] * rng.randint(0, 1)
        near, far = (max(largest_excess(larger, smaller, assuming, size), 0) for size in (1e5, 1e11))
        outcomes.append(covers(larger, [smaller], [Assumption.at_most(*pair) for pair in assuming]))
        assert outcomes[-1] == (far < near + 0.5), (format_terms(larger), str(smaller), assuming)
    assert 30 < sum(outcomes) < 120


def test_terms_survive_their_text():
    rng = random.Random(1)
    for _ in range(200):
        terms = frozenset(random_term(rng) for _ in range(3))
        assert parse_terms(format_terms(terms)) == terms


def test_formulas_are_multiplied_out():
    assert format_terms(parse_terms("3*(n + 1)*(n - 1)/(p + 2)")) == "n**2/p + 1/p"
    with pytest.raises(NoNormalFormError):
        parse_terms("1/(n + p)")


def test_only_the_strongest_assumptions_are_stated():
    texts = ["p <= n", "p**2 <= n", "4 <= n", "n > 4", "2*p < m", "not a comparison"]
    assert tuple(map(str, strongest(parse_assumptions(texts)))) == ("2*p < m", "4 < n", "p**2 <= n")


@pytest.mark.parametrize(
    ("text", "n", "holds"),
    [
        ("p <= n", 64, True),
        ("p < n", 64, False),
        ("n <= p**(1/3)", 4, True),
        ("2*p + 1 <= n", 128, False),
        ("p*log2(p) <= n**2/p", 157, True),
        ("p*log2(p) <= n**2/p", 156, False),
        ("p <= 2**n", 5, False),
        ("p <= 2**n", 5000, True),
    ],
)
def test_an_assumption_is_tested_at_a_point(text, n, holds):
    assert Assumption.parse(text).holds_at({"p": 64, "n": n}) == holds
