"""What a release stored opens in every later one. The samples are never regenerated.

Those of a plan, a batch file, a report and a data set are opened beside the other tests of their readers.
"""

import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from darshan_logs import Job, blocks
from toolchain import build, by_path, expectations, run, scalejudge, trips_by_path

from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.data.campaign_record import read_record
from scalejudge.analyzer.expectation import for_experiment
from scalejudge.analyzer.llm.adapters import Adapter
from scalejudge.analyzer.profiles.load import load
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.training.examples import read_split

VERSION_1 = Path(__file__).parent / "version-1"


def test_a_version_1_folder_opens_whole():
    experiment = load([VERSION_1])
    (only,) = experiment.runs
    assert (only.point, only.command, only.ranks.hosts) == (
        {"p": 2, "n": 40},
        ("./sample", "40"),
        ("node1", "node1"),
    )
    assert (experiment.warnings, experiment.binds) == ([], ("n",))
    assert (only.simulated, only.threads, only.setup.environment) == (False, 1, (("OMP_NUM_THREADS", "1"),))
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


def test_a_version_1_campaign():
    record = read_record(VERSION_1)
    assert (record["command"], record["parameters"]) == (["./sample", "{n}"], ["n", "p"])
    assert (record["launcher"], record["cluster"]) == ("mpirun", None)


def test_version_1_of_the_target_runs():
    examination = load([VERSION_1]).examination
    (fault,) = examination.faults
    assert (fault.kind, fault.site.line, fault.first_p, fault.clean_p) == ("mul", 10, 21_476, 21_475)
    assert examination.extent.startswith("Ran as 3 of 100,000 ranks, with checks on, to the end.")


def test_version_1_of_the_kept_ir(tmp_path):
    binary = build(VERSION_1 / "sample.c", tmp_path / "sample")
    (tmp_path / "kept").write_bytes((VERSION_1 / "kept-ir.txt").read_bytes().replace(b"\n", b"\0"))
    run("objcopy", f"--update-section=.debug_scalejudge={tmp_path}/kept", binary)
    done = scalejudge("check", "--at=p=100000,n=40", "--json=-", "--", binary, "{n}")
    assert json.loads(done.stdout)["target_runs"]["ended"]


@pytest.mark.parametrize(("version", "digest"), [(1, "6979a46d"), (2, "068adb9d"), (3, "517f01b2")])
def test_an_adapter_of_each_version(version, digest):
    """Its base is a model of random weights, with one layer."""
    adapter = Adapter.read(VERSION_1.with_name(f"version-{version}") / "adapter")
    assert (adapter.base, adapter.rank, adapter.alpha, adapter.name) == ("tiny", 1, 2, f"scalejudge-{digest}")


def test_a_version_1_adapter_is_never_overwritten(tmp_path):
    pytest.importorskip("peft")
    from scalejudge.analyzer.training.tuning import Hyperparameters, train

    folder = shutil.copytree(VERSION_1 / "adapter", tmp_path / "adapter")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    examples = read_split(VERSION_1 / "examples.jsonl", "train")
    with pytest.raises(InputError, match=r"another format.*name a new folder"):
        train(examples, Hyperparameters("tiny", 1.0, 1e-3, 1, 1), folder, print)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_io_report_still_has_the_fields_of_version_1(tmp_path, capsys):
    job = Job(2).each("WRITE", "/scratch/out", lambda rank: blocks(5000, 1000, rank * 1000, 2000))
    (tmp_path / "log").write_text(job.text())
    assert main(["io", str(tmp_path / "log"), "--json", "-"]) == 0
    new, old = json.loads(capsys.readouterr().out), json.loads((VERSION_1 / "io.json").read_text())
    assert new["schema"] == old["schema"]
    for path in ([], ["logs", 0], ["logs", 0, "job"], ["logs", 0, "findings", 0]):
        assert reduce(getitem, path, new).keys() >= reduce(getitem, path, old).keys(), path


def test_a_version_2_summary_and_its_probes():
    experiment = load([VERSION_1.with_name("version-2")])
    assert 40 in experiment.runs[0].probes.values()
    found = for_experiment(experiment).expectation
    pairs = found.expected[experiment.regions[1].id]
    assert (pairs.expr, pairs.symbolic) == ("n**2/p", "main.n*n_per_p")


def test_a_version_3_summary_and_its_sizes():
    experiment = load([VERSION_1.with_name("version-3")])
    pairs = experiment.regions[1]
    assert experiment.sizes[pairs.id].maximum.tolist() == [[40], [2]]
    assert for_experiment(experiment).expectation.expected[pairs.id].expr == "n**2/p"
