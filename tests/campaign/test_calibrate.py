"""`calibrate`, and the networks that `analyze` takes."""

import json

import pytest
from toolchain import ROOT, build_text, needs, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.data.network import read_network, write_network
from scalejudge.analyzer.support.errors import InputError

SAMPLE = ROOT / "tests/data/version-1/network.json"
CLUSTER = ["--launcher", "simgrid", "--cluster", "latency=5us,bandwidth=2GBps,speed=4"]


@needs("smpirun")
def test_it_finds_a_simulated_clusters_figures_and_a_programs_calls_refine_them(tmp_path, monkeypatch):
    scalejudge("calibrate", *CLUSTER, "--ranks", 8, cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["network.json"]
    network = read_network(str(tmp_path / "network.json"))
    assert (network.hop, network.bandwidth, network.block) == pytest.approx((5e-6, 2e9, 0.25e-9), rel=0.02)

    monkeypatch.setenv("SCALEJUDGE_MPI", "simgrid")
    source = """#include <mpi.h>
    int main(int argc, char **argv) {
      MPI_Init(&argc, &argv);
      for (int step = 0; step < 20; step++) MPI_Barrier(MPI_COMM_WORLD);
      MPI_Finalize();
    }"""
    binary = build_text(tmp_path, source, "-O2")
    for folder, ranks in (("small", "2,4,8"), ("large", "64")):
        scalejudge("run", *CLUSTER, "--param", f"p={ranks}", "-o", tmp_path / folder, "--", binary)
    write_network(network.scaled(1.6, 1), tmp_path / "slower.json")
    report = api.analyze(tmp_path / "small", "p=64", network=tmp_path / "slower.json")
    assert report.whole_run.prediction.value == pytest.approx(
        api.load(tmp_path / "large").runs[0].wall_time, rel=0.1
    )
    assert report.to_json()["network"]["source"] == "measured"


def test_it_runs_under_mpirun_and_says_that_one_host_has_no_network(tmp_path):
    done = scalejudge("calibrate", "--ranks", 2, "-o", tmp_path / "here.json")
    network = read_network(str(tmp_path / "here.json"))
    assert "shared memory" in done.stderr and network.block is None
    assert network.price("MPI_Iallreduce") == network.collectives["allreduce"]


def test_figures_can_be_typed():
    network = read_network("latency = 1.5 us, bandwidth=100Gbit/s")
    assert (network.latency, network.bandwidth, network.source) == (1.5e-6, 12.5e9, "typed")
    assert network.price("MPI_Isend") == (network.overhead, 1 / 12.5e9)
    assert network.price("MPI_Recv") == (1.5e-6, 1 / 12.5e9)


def test_the_stored_sample_opens_however_it_was_saved(tmp_path):
    network = read_network(str(SAMPLE))
    assert (network.ranks, round(network.bandwidth, -8)) == (32, 12.5e9)
    (tmp_path / "saved").write_bytes(SAMPLE.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert read_network(str(tmp_path / "saved")) == network


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("latency=1us", "give the bandwidth too"),
        ("latency=1,bandwidth=1GBps", "latency=1 is not a figure such as 1us"),
        ("speed=3", "'speed' is not one of"),
        ("missing.json", "missing.json: No such file"),
        ({"version": 2}, "needs a newer scalejudge"),
        ({"latency": "fast"}, "bad.json: latency must be a number, not text"),
        ({"format": "other"}, "not a network"),
    ],
)
def test_a_bad_network_is_named(given, cause, tmp_path):
    if isinstance(given, dict):
        (tmp_path / "bad.json").write_text(json.dumps(json.loads(SAMPLE.read_text()) | given))
    with pytest.raises(InputError, match=cause):
        read_network(str(tmp_path / "bad.json") if isinstance(given, dict) else given)
