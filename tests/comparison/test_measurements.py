"""`diff` on experiments and on reports."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import experiment
from toolchain import ROOT

from scalejudge.analyzer import api
from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.comparison.new_terms import NewTerms
from scalejudge.analyzer.growth.assumptions import parse_assumptions
from scalejudge.analyzer.growth.terms import terms_in


def work(time, blocks=None):
    return {"time": f"1e-3*({time})", "blocks": f"100*({blocks or time})"}


OLD = {"main": work("1"), "main/sweep": work("n**2"), "main/pack": work("50*n"), "main/norm": work("20*n")}


@pytest.fixture
def diff(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def compare(new, as_reports=False, seed=0, **options):
        for number, (name, regions) in enumerate({"old.json": OLD, "new.json": new}.items()):
            measured = experiment(regions, **{"noise": 0.1, "seed": 2 * seed + number, **options})
            if as_reports:
                (tmp_path / name).write_text(api.analyze(measured, "p=128").json_text())
            else:
                api.export(measured, name)
        assert main(["diff", "old.json", "new.json", "--json", "-"]) == 0
        document = json.loads(capsys.readouterr().out)
        return {(change["status"], change["kind"], change["callpath"][-1]) for change in document["changes"]}

    return compare


@pytest.mark.parametrize("as_reports", [False, True])
def test_growth_and_cost_are_told_apart(diff, as_reports):
    found = diff(OLD | {"main/sweep": work("1.6*n**2", "n**2"), "main/norm": work("20*n + p")}, as_reports)
    assert found == {("regression", "cost", "sweep"), ("regression", "growth", "norm")}


def test_noise_is_no_change(diff):
    assert not any(diff(OLD, seed=seed, noise=0.25) for seed in range(8))


def test_one_point_needs_repetitions(diff):
    slower = OLD | {"main/sweep": work("2*n**2", "n**2")}
    assert diff(slower, p=[4], n=[80], repeat=4) == {("regression", "cost", "sweep")}


@pytest.mark.parametrize("as_reports", [False, True])
def test_work_that_only_moves_is_no_regression(diff, as_reports):
    extracted = OLD | {"main/sweep": work("1"), "main/sweep/row": work("n**2")}
    swapped = OLD | {"main/sweep": work("50*n"), "main/pack": work("n**2")}
    assert diff(extracted, as_reports) == set()
    assert {status for status, _, _ in diff(swapped, as_reports)} == {"neutral"}


def test_the_stored_report_is_compared_with_itself(capsys):
    sample = str(ROOT / "tests/report/schema-1.json")
    assert main(["diff", sample, sample, "--fail-on", "regression,undecided"]) == 0
    assert "3 matched" in capsys.readouterr().out


def test_more_ranks_count_even_where_the_problem_is_assumed_larger():
    candidates = terms_in("n + n/p + p + n**2 + n*log2(p)")
    found = NewTerms(parse_assumptions(["p <= n"])).beyond(terms_in("n**2/p"), candidates)
    assert list(map(str, found)) == ["p", "n**2", "n*log2(p)"]


def test_a_term_that_outgrows_a_sum_in_one_narrow_direction_is_new():
    """At n = p**4, the sum is p**4 and the term p**(25/6)."""
    assert NewTerms([]).is_new(terms_in("n + p**4"), *terms_in("n**(11/12)*sqrt(p)"))


POWERS = st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 1))


@given(POWERS, POWERS)
def test_one_product_covers_another_if_no_exponent_is_less(large, small):
    texts = [f"p**{p}*n**{n}*log2(n)**{log}" for p, n, log in (large, small)]
    is_covered = large[0] >= small[0] and large[1:] >= small[1:]
    assert NewTerms([]).is_new(terms_in(texts[0]), *terms_in(texts[1])) != is_covered
