import math

import numpy as np
import pytest
from synthetic import assuming, entry, expectation, experiment
from toolchain import build_text, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.api import assess
from scalejudge.analyzer.data.experiment import LoopCounts
from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.support.errors import InputError


def judged(blocks, expected, at=None, name="f", **options):
    metrics = blocks if isinstance(blocks, dict) else {"blocks": blocks, "time": "1"}
    measured = experiment({name: metrics}, cores=1, **options)
    return entry(assess(measured, expectation(measured, **{name: expected}), at), name)


def proved(text, **fields):
    return Expected(text, text, "proved", **fields)


@pytest.mark.parametrize(
    ("blocks", "expected"),
    [
        ("7 + 3*n + 5*n**2", "n**2"),
        ("4*(n - 2)**3", "n**3"),
        ("100000 + n", "n"),
        ("n**2 + 3*p", "n**2 + p"),
        ("n**2", "n**2 + p"),
        ("n", proved("n**2", bound="upper")),
        ("9*n**2/p + 4*n + 3*p", proved("n**2/p", assumptions=assuming("p <= n"))),
        ("10*n*log2(n) + 4*n", "n*log2(n)"),
        (lambda p, n: 5 * -(-101 * n // p), proved("n/p", assumptions=assuming("p <= n"))),
    ],
)
def test_counts_that_agree(blocks, expected):
    found = judged(blocks, expected)
    assert (found.verdict, found.views) == ("confirmed", ("expected", "blocks"))


@pytest.mark.parametrize(
    ("blocks", "expected", "parameter"),
    [
        ("n**2", "n", "n"),
        ("n*log2(n)", "n", "n"),
        ("n**2", proved("n*log2(n)", bound="upper"), "n"),
        ("n**3 + 2*p", "n**3", "p"),
        ("n*p", "n + p", "p"),
        ("n**2", proved("n**2/p", assumptions=assuming("p <= n")), "p"),
        ("n", "n**2", "n"),
    ],
)
def test_counts_that_do_not(blocks, expected, parameter):
    found = judged(blocks, expected)
    assert found.verdict == "unexpected-work"
    assert found.findings[0].evidence["parameter"] == parameter


def test_cost_a_visit_is_compared_under_an_unknown_loop():
    expected = Expected(None, "n**2", "unknown", reason="time steps", per_visit_source="proved")
    counts = {"visits": "n*p", "time": "1"}
    assert judged({"blocks": "n**3*p", **counts}, expected).verdict == "confirmed"
    assert judged({"blocks": "n**4*p", **counts}, expected).verdict == "unexpected-work"


def test_messages_and_bytes_are_compared():
    expected = proved("n", calls="1", bytes="n")
    counts = {"time": "1", "visits": "10", "bytes": "8*n"}
    assert judged(counts, expected, name="MPI_Send").verdict == "confirmed"
    found = judged(counts | {"bytes": "8*n*p"}, expected, name="MPI_Send")
    assert (found.verdict, found.hazard) == ("unexpected-work", True)


def test_more_neighbours_on_few_ranks_are_no_alarm():
    """On 1, 8 and 27 ranks, p - 1 is also the number of neighbours in a grid."""
    found = judged("100*(p - 1)*n", "n", "p=100000", p=(1, 8, 27), n=(10, 20, 30))
    assert (found.verdict, found.hazard) == ("confirmed", False)
    assert found.predicted["blocks"].value == pytest.approx(100 * 26 * 30)


@pytest.mark.parametrize(
    ("blocks", "hazard"), [("n*p", True), ("n + sqrt(p)", True), ("n*log2(p)", False), ("100*n/p", False)]
)
def test_a_hazard_is_a_power_of_p_whatever_the_verdict(blocks, hazard):
    found = judged(blocks, blocks)
    assert (found.verdict, found.hazard) == ("confirmed", hazard)


def test_one_run_decides_nothing_but_the_code_still_speaks():
    found = judged("n*p", "n*p", "p=400", p=(4,), n=(10,))
    assert (found.verdict, found.hazard) == ("inconclusive", True)
    assert found.prediction.value == pytest.approx(100)


def test_growth_with_a_parameter_that_never_varied_is_refused():
    measured = experiment({"f": {"time": "n"}}, p=(8,), n=(10, 20, 30, 40))
    assert entry(assess(measured), "f").verdict == "unchecked"
    found = entry(assess(measured, None, "p=800"), "f")
    assert (found.verdict, found.prediction) == ("inconclusive", None)
    assert found.findings[0].evidence["runs"] == [{"p": 16, "n": 40}, {"p": 32, "n": 40}]


def test_weak_scaling_is_judged_along_its_own_line():
    points = [{"p": p, "n": 1000.0 * p} for p in (2.0, 4.0, 8.0, 16.0, 32.0)]
    measured = experiment({"f": {"time": "1e-6*n/p", "blocks": "5*n/p"}}, points=points, noise=0.02)
    code = expectation(measured, f="n/p")
    along = assess(measured, code, "p=4096,n=1000*p")
    assert entry(along, "f").verdict == "confirmed"
    assert "cannot be told apart" in along.warnings[0]
    assert entry(assess(measured, code, "p=4096"), "f").verdict == "inconclusive"


def test_a_target_outside_the_assumptions_warns():
    measured = experiment({"f": {"time": "n/p", "blocks": "64*n/p"}})
    report = assess(
        measured, expectation(measured, f=proved("n/p", assumptions=assuming("p <= n"))), "p=4096"
    )
    assert any("assumes p <= n" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("text", "point"),
    [(None, (64, 160)), ("n=1000*p, p=4096", (4096, 4096000)), ("p=8*p", (512, 160)), ("n=2^10", (64, 1024))],
)
def test_targets(text, point):
    assert tuple(assess(experiment({"f": {"time": "n"}}), None, text).at.values()) == point


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("q=3", "unknown parameter 'q'"),
        ("p=q", "unknown parameter 'q'"),
        ("p", "NAME=VALUE"),
        ("p=n,n=p", "each other"),
        ("p=0", "positive"),
        ("p=9**9**9", "positive"),
        ("p=exit()", "not allowed"),
    ],
)
def test_bad_targets(text, cause):
    with pytest.raises(InputError, match=cause):
        assess(experiment({"f": {"time": "n"}}), None, text)


def test_a_small_loop_over_ranks_shows_through_irregular_blocks():
    def irregular(p, n):
        return round(3000 * n * (1 + 0.03 * math.sin(n)))

    measured = experiment(
        {"f": {"time": "1", "blocks": lambda p, n: irregular(p, n) + 4 * n * p / 8}}, cores=1
    )
    p, n = measured.points().T
    for number, trips in enumerate([np.array(list(map(irregular, p, n))) / 10, n * p / 8]):
        measured.loops.append(LoopCounts(0, number, None, 50 + number, np.ones(25), trips))
    found = entry(assess(measured), "f")
    assert found.hazard
    assert found.models["blocks"].value({"p": 1e6, "n": 100}) == pytest.approx(5e7, rel=0.05)


def test_counts_that_move_in_steps_are_no_unexpected_work():
    """Atoms fall into whole link cells, so the work of each swings as the box grows."""

    def blocks(p, n):
        cells = int(0.624 * n) ** 3
        return 500 * cells * (4 * n**3 / cells) ** 2

    found = judged(blocks, "n**3", p=(1, 2, 4), n=(8, 12, 16, 20, 24))
    assert found.verdict in ("confirmed", "inconclusive")
    assert found.models["blocks"].regime is None


def test_two_terms_that_fit_three_values_by_chance_overrule_no_proof(tmp_path):
    program = """#include <mpi.h>
#include <stdlib.h>
volatile int sink;
struct node { struct node *next; };
static struct node *fill(int count) {
    struct node *head = 0;
    for (int i = 0; i < count; i++) { struct node *q = malloc(sizeof *q); q->next = head; head = q; }
    return head;
}
void init(int nx, int ny) { for (int i = 0; i < nx; i++) for (int j = 0; j < ny; j++) sink++; }
void mine(struct node *q) { for (; q; q = q->next) sink++; }
void side(struct node *q) { for (; q; q = q->next) sink++; }
void all(struct node *q) { for (; q; q = q->next) sink++; }
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int p, n = atoi(argv[1]), m = atoi(argv[2]);
    MPI_Comm_size(MPI_COMM_WORLD, &p);
    init(n, m), mine(fill(n * m)), side(fill(m)), all(fill(n * m * p));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
"""
    grid = "--param", "p=2,4,8,32", "--param", "m=4,8,16", "--param", "n=8,16,32", "--repeat", 1
    runs = "--launcher", "emulate", "-o", tmp_path / "runs"
    scalejudge("run", *grid, *runs, "--", build_text(tmp_path, program, "-O1"), "{n}", "{m}")
    assert entry(api.analyze(tmp_path / "runs"), "fill").verdict == "confirmed"
