from dataclasses import replace

import numpy as np
import pytest
from synthetic import entry, expectation, experiment, same_function

from scalejudge.analyzer.api import assess
from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.prediction.trend import adjusted
from scalejudge.analyzer.support.errors import InputError

COMPUTE = {"time": ("1e-4*n",) * 3, "blocks": ("1e5*n",) * 3, "visits": "1"}


def judged(metrics, name="f", at=None, **options):
    return entry(assess(experiment({name: metrics}, **options), None, at), name)


def test_time_that_follows_the_blocks_is_confirmed():
    found = judged({"time": "1e-6*n**2/p", "blocks": "12 + 9*n**2/p"}, at="p=512,n=1280", noise=0.2, repeat=3)
    assert (found.verdict, found.views, found.findings) == ("confirmed", ("blocks", "time"), [])
    assert found.prediction.value == pytest.approx(1e-6 * 1280**2 / 512, rel=0.1)


def test_time_alone_is_unchecked():
    found = judged({"time": "n*p"}, noise=0.05, repeat=2)
    assert (found.verdict, found.views, found.hazard) == ("unchecked", ("time",), False)


def test_blocks_rescue_very_noisy_times():
    regions = {
        f"f{k}": {"time": f"1e-3*n*p**{k % 3 / 2}", "blocks": f"50*n*p**{k % 3 / 2}"} for k in range(60)
    }
    report = assess(experiment(regions, noise=0.5, repeat=5), None, "p=512,n=1280")
    errors = [entry(report, f"f{k}").prediction.value / (1.28 * 512 ** (k % 3 / 2)) - 1 for k in range(60)]
    assert np.max(np.abs(errors)) < 0.2


def test_a_prior_does_not_hide_a_bottleneck():
    found = judged({"time": "1e-6*n*sqrt(p)", "blocks": "n"}, at="p=1024", noise=0.1, repeat=2)
    assert (found.verdict, found.cause) == ("bottleneck", "unknown")
    evidence = found.findings[0].evidence
    assert evidence["parameter"] == "p"
    assert evidence["low"] < 4 < evidence["high"]
    assert found.prediction.value == pytest.approx(1e-6 * 160 * 32, rel=0.2)


@pytest.mark.parametrize("grid", [{}, {"p": (4, 8, 16, 32, 64)}])
def test_planted_bottlenecks_are_found_and_few_others(grid):
    shapes = ["p", "100/p", "log2(p)", "5"] if grid else ["n*p", "n**2/p", "n + 9*p", "n**3"]
    regions = {
        f"f{k}": {
            "time": f"({shapes[k % 4]})*{'(p/4)**0.25' if k < 40 else 1}",
            "blocks": f"1000*({shapes[k % 4]})",
        }
        for k in range(200)
    }
    report = assess(experiment(regions, noise=0.2, repeat=2, seed=5, **grid))
    found = np.array([entry(report, name).verdict == "bottleneck" for name in regions])
    assert found[:40].mean() >= (0.75 if grid else 0.9)
    assert found[40:].mean() <= 0.02


def test_a_more_expensive_loop_is_no_bottleneck():
    found = judged({"time": "n + 30*p", "blocks": "n + 3*p"}, noise=0.05, repeat=3)
    assert found.verdict != "bottleneck"


def test_a_fixed_overhead_in_small_runs_is_no_bottleneck():
    assert judged({"time": "3 + n**2/p", "blocks": "100*n**2/p"}, noise=0.05, repeat=2).verdict == "confirmed"


def test_causes_outside_mpi():
    assert judged({"time": "n**1.5", "blocks": "n"}).cause == "memory"
    assert judged({"time": "n*p", "blocks": "n"}, memory="1e6*n").cause == "memory"  # ranks share a host
    assert judged({"time": "n**1.5", "blocks": "n"}, memory="1e6").cause == "unknown"  # n is no size
    assert judged({"time": "n*p", "visits": "1", "bytes": "n"}, "MPI_File_write").cause == "io"


def test_an_allreduce_may_grow_as_a_tree_but_no_faster():
    counts = {"visits": "100", "bytes": "800"}
    assert (
        judged({"time": "1e-3*log2(p)", **counts}, "MPI_Allreduce", noise=0.1, repeat=2).verdict
        == "confirmed"
    )
    slow = judged(
        {"time": ("1e-3*p", "0.95e-3*p", "0.9e-3*p"), **counts}, "MPI_Allreduce", noise=0.1, repeat=2
    )
    assert (slow.verdict, slow.cause) == ("bottleneck", "communication")


def test_wait_states_are_traced_to_the_function_with_load_imbalance():
    regions = {
        "main": COMPUTE,
        "main/even": COMPUTE,
        "main/uneven": {"time": ("1e-5*n*p", "1e-5*n", "0"), "blocks": ("1e4*n*p", "1e4*n", "0")},
        "main/MPI_Barrier": {"time": ("1e-5*n*p", "1e-5*n*(p - 1)", "1e-6"), "visits": "10"},
    }
    report = assess(experiment(regions, noise=0.05, repeat=2))
    (finding,) = (f for f in entry(report, "MPI_Barrier").findings if f.verdict == "bottleneck")
    assert (finding.cause, finding.culprit.name) == ("waiting", "uneven")
    assert finding.evidence["waiting_share"] > 0.9
    assert entry(report, "uneven").hazard
    assert entry(report, "even").verdict == "confirmed"


def test_counts_alone_prove_wait_states_when_oversubscribed():
    regions = {
        "main": {"time": ("1e-3*n/p",) * 3, "blocks": ("1e5*n/p",) * 3},
        "main/serial": {"time": ("1e-4*n", "1e-4*n/p", "0"), "blocks": ("1e4*n", "1e4*n/p", "0")},
        "main/MPI_Bcast": {"time": ("1e-6*n**2*p",) * 3, "visits": "1"},
    }
    found = entry(assess(experiment(regions, cores=4)), "MPI_Bcast")
    assert (found.cause, found.findings[0].culprit.name) == ("waiting", "serial")
    assert found.prediction.value == pytest.approx(1e-4 * 160 * 63 / 64, rel=0.01)


@pytest.mark.parametrize("declared", [True, False])
def test_polling_is_a_wait_state_and_not_work(declared):
    random = np.random.default_rng(0)

    def spins(p, n):
        return round(1e4 * p * random.uniform(0.8, 1.2))

    measured = experiment(
        {
            "main": COMPUTE,
            "main/poll": {"time": "1e-3*p", "blocks": spins},
            "main/poll/MPI_Test": {"time": "1e-3*p", "visits": spins},
        },
        noise=0.05,
        repeat=2,
    )
    code = expectation(measured, poll=Expected("1", "1", "proved", waits=True)) if declared else None
    found = entry(assess(measured, code), "poll")
    assert (found.verdict, found.cause, found.hazard) == ("bottleneck", "waiting", False)
    assert "unexpected-work" not in [finding.verdict for finding in found.findings]


def test_oversubscribed_times_are_no_evidence_about_p():
    def turns(p, n):
        return 1e-6 * n * max(p / 2, 1)

    regions = {
        "f": {"time": turns, "blocks": "1000*n"},
        "MPI_Allreduce": {"time": "0.01*p**2", "visits": "10"},
    }
    report = assess(experiment(regions, cores=2, p=(1, 8, 27, 64), n=(100, 200, 400)), None, "p=4096")
    assert {found.verdict for found in report.regions} == {"unchecked"}
    assert same_function(entry(report, "f").models["time"].expr, "1e-6*n")
    assert entry(report, "MPI_Allreduce").prediction.high < 0.01
    assert any("oversubscribed" in warning for warning in report.warnings)


def test_a_term_that_only_noise_suggests_is_corrected():
    regions = {f"f{k}": {"time": "1e-3*p", "blocks": "50*p"} for k in range(6)}
    drift = dict(zip((4, 8, 16, 32, 64), (0.92, 0.92, 0.97, 1.04, 1.16), strict=True))
    regions["f0"]["time"] = lambda p: 1e-3 * p * drift[p]
    found = entry(assess(experiment(regions, p=tuple(drift)), None, "p=1024"), "f0")
    assert found.verdict == "corrected"
    assert found.prediction.value == pytest.approx(1.024, rel=0.1)
    assert found.findings[0].evidence["ratio_at_8x"] > 1.5


def test_a_library_call_is_compared_with_its_expectation():
    measured = experiment(
        {"qsort": {"time": "1e-8*n*log2(n)"}, "slow": {"time": "1e-8*n*p"}}, noise=0.1, repeat=2
    )
    report = assess(measured, expectation(measured, qsort="n*log2(n)", slow="n"))
    assert (entry(report, "qsort").verdict, entry(report, "qsort").views) == (
        "confirmed",
        ("expected", "time"),
    )
    assert entry(report, "slow").verdict == "bottleneck"


def test_the_whole_run_and_its_memory_have_models():
    regions = {"a": {"time": ("2000/p", "1000/p", "0")}, "b": {"time": ("p", "0.1*p", "0")}}
    report = assess(experiment(regions, memory="1e6*n + 1e4*p"), None, "p=1000")
    assert same_function(report.whole_run.model.expr, "1000/p + 0.1*p")
    assert report.whole_run.best_p == 100
    assert report.peak_memory.prediction.value == pytest.approx(1.7e8)
    assert entry(report, "b").share == pytest.approx(100 / 101)


def test_false_discovery_rates():
    assert adjusted(np.array([0.04, 0.01, 0.03, 0.5])) == pytest.approx([0.16 / 3, 0.04, 0.16 / 3, 0.5])


def test_a_parameter_that_the_code_rules_out_stays_out_of_the_model():
    measured = experiment({"f": {"time": "n*p**0.12"}}, noise=0.15, p=(4, 8, 16, 32), n=(10, 20, 40, 80))
    code = expectation(measured, f=Expected(None, None, "unknown", affected_by=("n",)))
    assert "p" in entry(assess(measured), "f").models["time"].expr
    assert "p" not in entry(assess(measured, code), "f").models["time"].expr


def test_a_message_that_gets_more_expensive_once_is_no_bottleneck():
    def halo(time):
        regions = {
            "main": {"time": "1e-3", "blocks": "9"},
            "main/MPI_Sendrecv": {"time": time, "visits": "10"},
        }
        return entry(
            assess(experiment(regions, p=(4, 8, 16, 32, 64, 128), noise=0.01)), "MPI_Sendrecv"
        ).verdict

    assert halo(lambda p: 1e-3 if p < 16 else 3e-3) != "bottleneck"
    assert halo("1e-3*sqrt(p)") == "bottleneck"


def test_times_of_a_simulating_machine_raise_no_alarm():
    regions = {
        "f": {"time": ("1e-3*n*p",) * 3, "blocks": ("n",) * 3},
        "f/MPI_Barrier": {"time": "1e-2*p", "visits": "9"},
    }
    measured = experiment(regions)
    measured.runs[:] = [replace(run, simulated=True) for run in measured.runs]
    report = assess(measured)
    assert {each.verdict for each in report.regions} == {"inconclusive"}
    assert "jitter" in entry(report, "MPI_Barrier").findings[0].message
    measured.runs[0] = replace(measured.runs[0], simulated=False)
    with pytest.raises(InputError, match="analyse each kind apart"):
        assess(measured)


def test_growth_that_only_disturbed_repetitions_show_is_no_bottleneck():
    measured = experiment({"f": {"time": "1e-3*n", "blocks": "n"}}, repeat=2, noise=0.02)
    measured.metrics["time"].maximum[0, ::2] *= (measured.points()[::2, 1] / 10) ** 0.5
    assert assess(measured).regions[0].verdict != "bottleneck"


@pytest.mark.parametrize(("seconds", "is_alarm"), [(1e-6, False), (1e-4, True)])
def test_a_shared_machine_can_take_a_few_time_slices(seconds, is_alarm):
    measured = experiment({"f": {"time": f"{seconds}*n**2", "blocks": "n"}}, cores=16, noise=0.02)
    assert (assess(measured).regions[0].verdict == "bottleneck") == is_alarm


@pytest.mark.parametrize(("delay", "is_alarm"), [(0.0, True), (0.01, True), (0.7, False)])
def test_time_that_other_work_took_is_no_bottleneck(delay, is_alarm):
    """`delay` is the part of each run for which a rank waited for a processor."""
    measured = experiment({"main": {"time": ("1e-3*n*sqrt(p)",) * 3, "blocks": ("n",) * 3}}, memory="1e6")
    runs = [
        replace(run, ranks=replace(run.ranks, run_delay=np.array([delay * run.wall_time])))
        for run in measured.runs
    ]
    found = entry(assess(replace(measured, runs=runs), None, "p=1024"), "main")
    assert (found.verdict == "bottleneck") == is_alarm
