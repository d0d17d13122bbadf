"""`scalejudge vet`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import experiment

from scalejudge.analyzer import api
from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.data.experiment import RankTotals, Setup
from scalejudge.analyzer.provenance.vetting import vet
from scalejudge.analyzer.report.vetting import as_text


def cliff(p, n):
    """A block takes three times as long once the data leaves the cache."""
    return 1e-3 * n * (3 if n > 40 else 1)


def study(slow=(), slow_host=None, repeat=3, noise=0.03, **options):
    """Two ranks share a host. `slow` maps a run's position to its factor."""
    regions = {"f": {"time": cliff, "blocks": "1000*n"}, "g": {"time": "2e-3*n", "blocks": "500*n"}}
    measured = experiment(regions, repeat=repeat, noise=noise, p=(4, 8, 16), n=(10, 20, 40, 80), **options)
    times = measured.metrics["time"].maximum
    for index, run in enumerate(measured.runs):
        hosts = np.array([f"node{(index + rank // 2) % 16}" for rank in range(int(run.point["p"]))])
        times[:, index] *= dict(slow).get(index, 1)
        compute = times[:, index].sum() * np.where(hosts == slow_host, 1.6, 1)
        times[:, index] *= 1.6 if slow_host in hosts else 1
        totals = RankTotals(
            tuple(hosts.tolist()), compute, 0 * compute, 0 * compute + 1500 * run.point["n"], 0 * compute
        )
        measured.runs[index] = replace(run, wall_time=float(compute.max()), ranks=totals)
    return measured


def odd(measured):
    return {int(verdict.run.removeprefix("run")) for verdict in vet(measured).odd}


@settings(max_examples=30)
@given(st.integers(0, 999), st.sampled_from([0, 0.03, 0.1]), st.sampled_from([1, 2, 5]))
def test_noise_and_a_cache_are_not_odd(seed, noise, repeat):
    assert odd(study(seed=seed, noise=noise, repeat=repeat)) == set()


@settings(max_examples=30)
@given(st.dictionaries(st.integers(0, 11), st.floats(1.4, 5), max_size=6))
def test_one_disturbed_repetition_of_a_point_is_odd(factors):
    slow = {3 * point + point % 3: factor for point, factor in factors.items()}
    assert odd(study(slow)) == set(slow)


def test_without_repetitions_the_neighbours_show_what_is_usual():
    assert odd(study({5: 2}, repeat=1)) == {5}


def test_the_setting_that_goes_with_the_odd_runs_is_named():
    measured = study(dict.fromkeys((1, 10, 23), 1.5))
    for index, run in enumerate(measured.runs):
        variables = {"OMP_PLACES": "cores" if index % 2 else "threads"} | (
            {"UCX_TLS": "tcp"} if index in (1, 10, 23) else {}
        )
        measured.runs[index] = replace(
            run, setup=Setup(cpu="one", job=str(index), environment=tuple(variables.items()))
        )
    assert [verdict.goes_with for verdict in vet(measured).odd] == [
        ["UCX_TLS = tcp (3 of 3 such runs, 0 of 33 usual ones)"]
    ] * 3


def test_a_slow_host_is_named_and_no_run_is_dropped():
    measured = study(slow_host="node7")
    result = vet(measured)
    (host,) = result.hosts
    assert host.startswith("Host node7 is slow: its ranks take 1.6 times")
    assert odd(measured) == {index for index, run in enumerate(measured.runs) if "node7" in run.ranks.hosts}
    report = api.analyze(measured)
    assert host in report.warnings and report.runs == 36 and "scalejudge vet" in " ".join(report.warnings)


def test_every_run_is_accounted_for_with_its_configurations_variation():
    result = vet(study({0: 2}, noise=0, cores=8))
    assert [verdict.status for verdict in result.runs] == ["odd"] + ["usual"] * 23 + ["unjudged"] * 12
    first = result.configurations[0]
    assert (first.runs, first.variation, first.without_odd) == (3, pytest.approx(3**0.5 / 4), 0)
    assert "Not judged, since there were more ranks than cores" in as_text(result)


def test_imported_times_are_judged_by_their_repetitions(tmp_path, capsys):
    measured = experiment({"f": {"time": "n + p"}}, repeat=4, noise=0.02, p=(2, 4), n=(10, 20))
    measured.metrics["time"].maximum[0, 6] *= 2
    api.export(measured, tmp_path / "runs.txt")
    assert main(["vet", str(tmp_path / "runs.txt"), "--json", "-"]) == 0
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert [run["point"] for run in runs if run["status"] == "odd"] == [{"p": 2, "n": 20}]


@pytest.mark.parametrize(("held_up", "wanted"), [(1.0, set()), (1.18, {4})])
def test_of_two_ranks_the_slower_is_odd_only_if_it_held_up_the_run(held_up, wanted):
    measured = study({4: held_up}, noise=0)
    seconds = measured.runs[4].wall_time * np.array([1, 0.7])
    totals = RankTotals(("node", "node"), seconds, 0 * seconds, np.full(2, 3e4), 0 * seconds)
    measured.runs[4] = replace(measured.runs[4], ranks=totals)
    assert odd(measured) == wanted
