"""Serialised ranks, from real runs on more ranks than cores."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from toolchain import SHARED, build, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.prediction.chains import growth_of_chain

PROGRAMS = Path(__file__).with_name("programs")
CHAINS = {
    "immediate": ("MPI_Waitall", "p"),
    "persistent": ("MPI_Wait", "p"),
    "wildcard": ("MPI_Recv", "p"),
    "polled": ("MPI_Test", "p"),
    "matched": ("MPI_Improbe", "p"),
    "reversed": ("MPI_Recv", "p"),
    "rendezvous": ("MPI_Send", "p"),
    "barriers": ("MPI_Barrier", "p"),
    "wavefront": ("MPI_Recv", "sqrt(p)"),
}


def analysed(binary, folder, at, *words, grid=("p=2,4,8,16",), network=None):
    scalejudge("run", *(f"--param={each}" for each in grid), "-o", folder, "--", binary, *words)
    measured = api.load(folder)
    measured.runs = [replace(each, oversubscribed=each.point["p"] > 2) for each in measured.runs]
    return api.analyze(measured, at, network=network)


def alarms(report):
    return [entry for entry in report.regions if entry.verdict == "bottleneck"]


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    binary = build(PROGRAMS / "orders.c", folder / "orders", "-O2")
    return lambda name, **options: analysed(binary, folder / name, "p=10000", name, **options)


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_stands_on_the_call_that_gives_a_rank_its_turn(orders, name):
    report, (call, growth) = orders(name), CHAINS[name]
    (entry,) = alarms(report)
    assert (entry.region.callpath[-2:], entry.cause) == ((name, call), "chain")
    assert entry.findings[0].evidence["growth"] == growth
    assert report.findings[0].title == f"bottleneck (chain): {call} in {name}"
    assert not any("critical path" in warning for warning in report.warnings)


@pytest.mark.parametrize("name", ["halo", "red_black", "tree", "ring", "served", "collectives"])
def test_what_only_looks_like_a_chain_is_none(orders, name):
    report = orders(name)
    assert not alarms(report)
    assert not any("serialised" in each.message for entry in report.regions for each in entry.findings)
    assert not any("critical path" in warning for warning in report.warnings)


def test_ranks_that_are_busy_at_different_times_wait(orders):
    (entry,) = alarms(orders("phases"))
    evidence = entry.findings[0].evidence
    assert (entry.region.name, entry.cause) == ("MPI_Barrier", "waiting")
    assert evidence["path_blocks"] == pytest.approx(2 * evidence["busiest_blocks"], rel=0.02)


def test_the_whole_run_is_the_chain_on_the_given_network(orders):
    report = orders("wildcard", network="latency=10us,bandwidth=1GBps,block=2ns")
    blocks = next(entry for entry in report.regions if entry.region.name == "work").predicted["blocks"].value
    assert report.whole_run.prediction.value == pytest.approx(10000 * (10e-6 + 2e-9 * blocks), rel=0.03)
    assert report.whole_run.basis == "the critical path, on the given LogGP network"
    assert orders("wildcard").whole_run.basis == "the critical path, on an assumed LogGP network"


def test_a_call_that_only_waits_points_to_the_chain(orders):
    regions = {each["callpath"][-1]: each for each in orders("wildcard").to_json()["regions"]}
    assert regions["MPI_Allreduce"]["findings"] == []
    assert regions["MPI_Allreduce"]["waits_for"]["id"] == regions["MPI_Recv"]["id"]
    assert regions["MPI_Allreduce"]["waited"]["rounds"] == 15


def test_a_chain_shows_where_the_most_ranks_ran_only_the_smallest_size(tmp_path):
    binary = build(PROGRAMS / "pipeline.c", tmp_path / "app", "-O2")
    scalejudge("run", "--param=p=16", "--param=n=2", "-o", tmp_path / "runs", "--", binary, "{n}")
    report = analysed(binary, tmp_path / "runs", "p=10000", "{n}", grid=("p=2,4,8", "n=2,20,200"))
    assert [(entry.region.name, entry.cause) for entry in alarms(report)] == [("MPI_Recv", "chain")]


def test_a_chain_in_fortran(tmp_path):
    (entry,) = alarms(
        analysed(build(PROGRAMS / "relay.f90", tmp_path / "app", "-O2"), tmp_path / "runs", None)
    )
    assert (entry.region.name, entry.region.line, entry.cause) == ("MPI_Waitany", 12, "chain")


@pytest.mark.parametrize(
    ("ranks", "serialised", "growth"),
    [
        ((2, 4, 6, 8), (0, 2, 4, 6), "p"),
        ((4, 9, 16, 25), (2, 4, 6, 8), "sqrt(p)"),
        ((2, 4, 8, 16), (1, 2, 4, 6), "sqrt(p)"),
        ((8, 27, 64, 125), (3, 6, 9, 12), "p**(1/3)"),
        ((2, 4, 8, 16), (1, 2, 3, 4), False),
        ((2, 4, 8, 16, 32), (1, 3, 5, 7, 9), False),
        ((2, 4, 8, 16), (1, 3, 3, 3), False),
        ((8, 27), (3, 6), True),
    ],
)
def test_a_walk_through_a_grid_is_told_from_a_tree(ranks, serialised, growth):
    found = growth_of_chain(np.array(ranks, float), np.array(serialised, float))
    assert getattr(found, "expr", found) == growth


@pytest.mark.skipif(not SHARED.is_dir(), reason="the reference cases are not at hand")
@pytest.mark.parametrize(
    ("source", "flags", "line"),
    [("scale/turns.c", [], [14]), ("scale/turns.c", ["-DMENDED"], []), ("predictions/wave.c", [], [16])],
)
def test_reference_cases(source, flags, line, tmp_path):
    binary = build(SHARED / "cases" / source, tmp_path / "app", "-O2", *flags)
    report = analysed(binary, tmp_path / "runs", "p=65536,n=65536", "{n}", grid=("p=2,4,6,8", "n=32,64,128"))
    assert [(entry.region.line, entry.cause) for entry in alarms(report)] == [
        (each, "chain") for each in line
    ]


def test_a_wavefront_that_the_largest_run_leaves_unfinished_is_still_one():
    ranks, serialised = [4, 8, 16, 27, 36, 64, 125, 216], [3, 5, 9, 12, 12, 15, 23, 22]
    assert growth_of_chain(np.array(ranks, float), np.array(serialised, float)).expr == "sqrt(p)"
