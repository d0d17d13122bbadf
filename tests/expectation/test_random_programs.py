"""Every proved expectation of a generated program, against the blocks and trips that it really executes."""

import os
from dataclasses import replace
from functools import cache

import pytest
from growth_checks import ENOUGH_BLOCKS, contradiction
from random_programs import program
from toolchain import build_text, by_path, measure

from scalejudge.analyzer.data.binaries import read_program
from scalejudge.analyzer.expectation import for_program
from scalejudge.analyzer.expectation.runs import evaluate, is_evaluable
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.terms import format_terms, parse_terms

# More seeds make a longer search: SEEDS=50 pytest tests/expectation/test_random_programs.py
SEEDS = range(int(os.environ.get("SEEDS", "1")))
# (from, to, how far the growth may lie below and above that of the stated terms). Lower-order terms need the
# slack. Over these steps log2(n) grows 1.5 times, and p**(1/3) over 3 times. The ratios are powers of two,
# and both n leave one remainder by 7, so that a count which moves in steps is met at one point of each.
STEPS = [
    ({"n": 301, "p": 2}, {"n": 4816, "p": 2}, 2.0, 1.35),
    ({"n": 2400, "p": 3}, {"n": 2400, "p": 96}, 2.8, 2.0),
]


class Subject:
    """One process stands in for any rank of any number, so that p can grow far."""

    def __init__(self, seed, folder):
        text = program(seed, kernels=40)
        self.analysis = for_program(read_program(build_text(folder, text, "-O2")), ["n"])
        found = self.analysis.expectation
        self.expected = {"/".join(region.callpath): found.expected[region.id] for region in found.regions}
        binary = build_text(folder, text, "-O2", "-DSTAND_IN")
        self.runs = {
            (n, p, rank): measure(binary, n, p, rank)
            for step in STEPS
            for n, p in (point.values() for point in step[:2])
            for rank in {0, 1, p // 2, p - 1}
        }

    def blocks(self, point):
        most = {}
        for (n, p, _), run in self.runs.items():
            for path, blocks in by_path(run, "blocks").items() if point == {"n": n, "p": p} else ():
                most[path] = max(blocks, most.get(path, 0))
        return most

    def contradictions(self, expected):
        wrong = {}
        for step in STEPS:
            before, after = map(self.blocks, step[:2])
            for path in sorted(before.keys() & after.keys() & expected.keys() - {"main"}):
                if problem := contradiction(expected[path], before[path], after[path], step):
                    wrong[path] = f"{expected[path].expr} ({expected[path].bound}) {problem}"
        return wrong


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    return cache(lambda seed: Subject(seed, tmp_path_factory.mktemp("random")))


@pytest.mark.parametrize("seed", SEEDS)
def test_proofs_agree_with_executed_blocks(seed, subjects):
    subject = subjects(seed)
    assert subject.contradictions(subject.expected) == {}
    ran = subject.blocks(STEPS[0][1]).keys()
    only_small = [path for path, each in subject.expected.items() if "only small runs" in (each.reason or "")]
    assert [path for path in ran - subject.expected.keys() if not path.startswith(tuple(only_small))] == []
    proved = [path for path in ran & subject.expected.keys() if subject.expected[path].source == "proved"]
    assert len(proved) > 0.7 * len(ran)


@pytest.mark.parametrize("seed", SEEDS)
def test_exact_trips_are_those_that_were_counted(seed, subjects):
    subject, checked = subjects(seed), 0
    analysis = subject.analysis
    accounts = {analysis.regions[keys].id: account for keys, account in analysis.accounts.items()}
    for (n, p, rank), run in subject.runs.items():
        for loop in run.loops:
            region = run.regions[loop.region]
            forms = accounts[region.id].trips.get(loop.number, ()) if region.id in accounts else ()
            if len(forms) == 1 and loop.entries[0] and (trips := next(iter(forms))) and is_evaluable(trips):
                proved = max(evaluate(trips, {"n": n, "p": p}, rank), 0)
                counted = loop.trips[0] / loop.entries[0]
                assert counted == pytest.approx(proved, abs=1e-6), (region.name, loop.line, n, p, rank)
                checked += 1
    assert checked > 200


@pytest.mark.parametrize("factor", ["log2(n)", "p**(1/3)"])
def test_a_missing_factor_would_be_noticed(factor, subjects):
    subject, (missing,) = subjects(0), parse_terms(factor)
    spoilt = {
        path: replace(each, expr=format_terms(term.times(missing.to_the(-1)) for term in terms))
        for path, each in subject.expected.items()
        if each.expr and each.bound == "tight" and len(terms := parse_terms(each.expr)) == 1
        if all(formula.evaluate(text, STEPS[1][1]) for text in each.assumes)
        if min(subject.blocks(point).get(path, 0) for step in STEPS for point in step[:2])
        > 10 * ENOUGH_BLOCKS
    }
    assert spoilt and len(subject.contradictions(spoilt)) >= 0.6 * len(spoilt)
