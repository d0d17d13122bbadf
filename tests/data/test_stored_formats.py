"""What a release stored opens in every later one. The samples are never regenerated."""

import json
from pathlib import Path

from toolchain import by_path, expectations, trips_by_path

from scalejudge.analyzer.expectation import for_experiment
from scalejudge.analyzer.profiles.load import load

VERSION_1 = Path(__file__).parent / "version-1"


def test_a_version_1_folder_opens_whole():
    experiment = load([VERSION_1])
    (run,) = experiment.runs
    assert (run.point, run.command, run.ranks.hosts) == (
        {"p": 2, "n": 40},
        ("./sample", "40"),
        ("node1", "node1"),
    )
    assert (experiment.warnings, experiment.binds) == ([], ("n",))
    assert (run.simulated, run.threads, run.setup.environment) == (False, 1, (("OMP_NUM_THREADS", "1"),))
    assert trips_by_path(experiment)["main/pairs"] == [(1, 20), (20, 800)]
    assert by_path(experiment, "bytes")["main/MPI_Bcast"] == 4
    places = {region.name: (region.file, region.line) for region in experiment.regions}
    assert (places["pairs"], places["MPI_Bcast"]) == (("sample.c", 4), ("sample.c", 17))
    expected = for_experiment(experiment).expectation.expected
    assert [expected[region.id].expr for region in experiment.regions] == ["1", "n**2/p", "n", "log2(p)"]


def test_a_version_1_summary_in_a_binary(tmp_path):
    (summary,) = json.loads(next(VERSION_1.glob("*.sjprofile")).read_text())["summaries"]
    (tmp_path / "binary").write_bytes(b"\x7fELF" + summary.encode() + b"\0")
    found = expectations(tmp_path / "binary", "n")
    assert (found["pairs"].expr, found["rows"].source) == ("n**2/p", "declared")
